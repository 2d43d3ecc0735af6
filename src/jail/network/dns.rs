//! The messages of the jail's resolver. It has IPv4 addresses only, and asks no other server.

use std::net::Ipv4Addr;

use simple_dns::rdata::RData;
use simple_dns::{CLASS, Name, OPCODE, Packet, PacketFlag, QCLASS, RCODE, ResourceRecord, TYPE};

use crate::jail::hosts::{Host, parse_host};

const HEADER_LENGTH: usize = 12;
/// The bit of a header's third byte that marks a response. See RFC 1035, section 4.1.1.
const IS_RESPONSE: u8 = 0x80;
/// A grant can end at any moment, so no answer may be kept.
const TIME_TO_LIVE: u32 = 0;

/// What a client wants to know.
#[derive(Debug)]
pub struct Lookup {
    /// In lower case, and safe to show. `None` if no host could have such a name.
    pub name: Option<String>,
    pub wanted: Record,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Record {
    Ipv4Address,
    Other,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Found {
    Address(Ipv4Addr),
    /// The name exists, and has no record of the wanted kind.
    NoSuchRecord,
    NoSuchName,
    Failure,
}

/// The response to one datagram, unless it is no query. A response always fits in 512 bytes, so no
/// client has to ask again over TCP.
pub fn respond(message: &[u8], look_up: impl FnOnce(Lookup) -> Found) -> Option<Vec<u8>> {
    if message.len() < HEADER_LENGTH || message[2] & IS_RESPONSE != 0 {
        return None;
    }
    let mut response = Packet::new_reply(u16::from_be_bytes([message[0], message[1]]));
    response.set_flags(PacketFlag::RECURSION_DESIRED | PacketFlag::RECURSION_AVAILABLE);
    let query = Packet::parse(message).ok();
    let query = query.filter(|query| query.opcode() == OPCODE::StandardQuery);
    let Some([question]) = query.as_ref().map(|query| &query.questions[..]) else {
        *response.rcode_mut() = RCODE::FormatError;
        return response.build_bytes_vec().ok();
    };
    let wants_address =
        question.qtype == TYPE::A.into() && question.qclass == QCLASS::CLASS(CLASS::IN);
    let wanted = if wants_address { Record::Ipv4Address } else { Record::Other };
    response.questions.push(question.clone());
    match look_up(Lookup { name: host_name(&question.qname), wanted }) {
        Found::Address(address) => {
            let (name, data) = (question.qname.clone(), RData::A(address.into()));
            response.answers.push(ResourceRecord::new(name, CLASS::IN, TIME_TO_LIVE, data));
        }
        Found::NoSuchRecord => {}
        Found::NoSuchName => *response.rcode_mut() = RCODE::NameError,
        Found::Failure => *response.rcode_mut() = RCODE::ServerFailure,
    }
    response.build_bytes_vec_compressed().ok()
}

fn host_name(name: &Name) -> Option<String> {
    let labels: Vec<_> = name.as_bytes().collect();
    // In a message, a label may have a dot in it.
    if labels.iter().any(|label| label.contains(&b'.')) {
        return None;
    }
    match parse_host(str::from_utf8(&labels.join(&b'.')).ok()?) {
        Ok(Host::Name(name)) => Some(name),
        _ => None,
    }
}
