//! The input is a datagram that is sent to a jail's resolver. Nothing is looked up.

use std::net::Ipv4Addr;

use holdfs::jail::dns::{self, Found, Record};
use holdfs::jail::hosts::{Destination, Host};
use simple_dns::rdata::RData;
use simple_dns::{Packet, PacketFlag, RCODE};

use crate::pick;

const ADDRESS: Ipv4Addr = Ipv4Addr::new(127, 128, 0, 1);
const OUTCOMES: [(Found, RCODE); 4] = [
    (Found::Address(ADDRESS), RCODE::NoError),
    (Found::NoSuchRecord, RCODE::NoError),
    (Found::NoSuchName, RCODE::NameError),
    (Found::Failure, RCODE::ServerFailure),
];

pub fn check(input: &[u8]) -> bool {
    let ((found, code), mut asked) = (OUTCOMES[pick(input, OUTCOMES.len())], None);
    let sent = dns::respond(input, |lookup| {
        asked = Some(lookup);
        found
    });
    let Some(sent) = sent else {
        assert!(asked.is_none(), "a query got no response");
        return false;
    };
    assert!(sent.len() <= 512 && sent[..2] == input[..2]);
    assert!(dns::respond(&sent, |_| panic!("a response was taken for a query")).is_none());
    let response = Packet::parse(&sent).unwrap();
    assert!(response.has_flags(PacketFlag::RESPONSE));
    let Some(lookup) = asked else {
        assert!(response.rcode() == RCODE::FormatError && response.answers.is_empty());
        return false;
    };

    let query = Packet::parse(input).unwrap();
    let ([question], [echo]) = (&query.questions[..], &response.questions[..]) else {
        panic!("not one question");
    };
    assert!(echo.qname.as_bytes().eq(question.qname.as_bytes()) && echo.qtype == question.qtype);
    assert!(lookup.wanted == Record::Other || u16::from(question.qtype) == 1);
    assert_eq!(response.rcode(), code);
    assert_eq!(response.answers.len(), usize::from(matches!(found, Found::Address(_))));
    for answer in &response.answers {
        assert_eq!((answer.ttl, &answer.rdata), (0, &RData::A(ADDRESS.into())));
    }

    // The name that is checked against the grants is the one that was asked for, label by label.
    let Some(name) = lookup.name else { return false };
    let labels = question.qname.as_bytes().map(<[u8]>::to_ascii_lowercase);
    assert!(labels.eq(name.split('.').map(|label| label.as_bytes().to_vec())));
    assert_eq!(Destination::parse(&name, Some(1)).unwrap().host, Host::Name(name));
    true
}
