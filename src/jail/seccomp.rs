//! System calls that reach past the jail's namespaces. Making namespaces and mounts stays allowed,
//! because agents start sandboxes of their own.

use std::collections::BTreeMap;

use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule,
};

use crate::error::{Error, Result};

/// Applies to this process and all that descend from it. A call through another architecture's
/// entry, as a 32-bit program makes, kills the caller.
pub fn apply() -> Result<()> {
    program().and_then(|program| seccompiler::apply_filter(&program)).map_err(|cause| {
        Error::new(format_args!("cannot filter system calls: {cause}"))
            .hint("holdfs needs seccomp filters, on x86-64, AArch64 or RISC-V")
    })
}

fn program() -> Result<BpfProgram, seccompiler::Error> {
    // The kernel reads only the low 32 bits of these arguments, so only those may be compared.
    let when = |argument, value: u32| {
        let (width, equals) = (SeccompCmpArgLen::Dword, SeccompCmpOp::Eq);
        SeccompRule::new(vec![SeccompCondition::new(argument, width, equals, value.into())?])
    };
    let typing = vec![when(1, libc::TIOCSTI as u32)?, when(1, libc::TIOCLINUX as u32)?];
    let always = [
        // The session keyring is inherited, and keys belong to no namespace.
        libc::SYS_add_key,
        libc::SYS_keyctl,
        libc::SYS_request_key,
        // A ring can make sockets without the call that is filtered below.
        libc::SYS_io_uring_setup,
        // The kernel's log.
        libc::SYS_syslog,
    ];
    let mut refused: BTreeMap<i64, _> = always.map(|call| (call, Vec::new())).into();
    refused.insert(libc::SYS_socket, vec![when(0, libc::AF_VSOCK as u32)?]);
    refused.insert(libc::SYS_ioctl, typing.clone());
    if cfg!(target_arch = "x86_64") {
        // x32 calls claim the same architecture. They set one bit, and `ioctl` has its own number.
        const X32: i64 = 0x4000_0000;
        const X32_IOCTL: i64 = 514;
        refused.insert(X32_IOCTL, typing);
        refused.extend(refused.clone().into_iter().map(|(call, rules)| (call | X32, rules)));
    }
    let refuse = SeccompAction::Errno(libc::EPERM as u32);
    let architecture = std::env::consts::ARCH.try_into()?;
    Ok(SeccompFilter::new(refused, SeccompAction::Allow, refuse, architecture)?.try_into()?)
}
