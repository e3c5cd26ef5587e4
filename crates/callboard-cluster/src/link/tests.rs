use bytes::Bytes;
use fastrand::Rng;

use super::*;
use crate::wire::Packet;

const MAX_FRAME: usize = 4 * WINDOW;

fn packets(link: &mut Link, max: usize) -> Vec<Bytes> {
    let next = || Some(Packet { from: 1, to: 2, segment: link.next_segment(max)? }.encode());
    std::iter::from_fn(next).collect()
}

fn deliver(link: &mut Link, packet: &[u8]) {
    link.receive(Packet::decode(packet).unwrap().segment);
}

/// All that has arrived, with a stub in the place of a frame that is too large.
fn frames(link: &mut Link, max: usize) -> Vec<Vec<u8>> {
    let each = |arrival| match arrival {
        Arrival::Whole(frames) => frames.iter().map(<[u8]>::to_vec).collect(),
        Arrival::Stub(stub) => vec![stub.to_vec()],
    };
    std::iter::from_fn(|| link.next_arrival(max)).flat_map(each).collect()
}

/// Moves packets both ways, losing none, until there are no more.
fn exchange(a: &mut Link, b: &mut Link) {
    while !(a.is_at_rest() && b.is_at_rest()) {
        for packet in packets(a, usize::MAX) {
            deliver(b, &packet);
        }
        for packet in packets(b, usize::MAX) {
            deliver(a, &packet);
        }
        a.tick();
        b.tick();
    }
}

#[derive(Default)]
struct End {
    link: Link,
    pushed: Vec<Vec<u8>>,
    arrived: Vec<Vec<u8>>,
    /// On their way to this end.
    in_transit: Vec<Bytes>,
}

impl End {
    fn step(&mut self, other: &mut Self, rng: &mut Rng, max: usize, loss: f32) {
        for packet in packets(&mut self.link, max) {
            assert!(packet.len() <= max + Packet::HEADER);
            let copies = if rng.f32() < loss { 2 * rng.usize(..2) } else { 1 };
            other.in_transit.extend(std::iter::repeat_n(packet, copies));
        }
        if rng.f32() < loss {
            rng.shuffle(&mut self.in_transit);
        }
        for packet in self.in_transit.drain(..rng.usize(..=self.in_transit.len())) {
            deliver(&mut self.link, &packet);
        }
        self.arrived.extend(frames(&mut self.link, MAX_FRAME));
        self.link.tick();
    }
}

#[test]
fn frames_arrive_once_and_in_order_though_packets_are_lost_repeated_and_shuffled() {
    for seed in 0..100 {
        let mut rng = Rng::with_seed(seed);
        let (max, loss) = (rng.usize(16..600), rng.f32() * 0.3);
        let (mut a, mut b) = (End::default(), End::default());
        for round in 0.. {
            assert!(round < 100_000, "seed {seed} makes no progress");
            for end in [&mut a, &mut b] {
                if round < 40 && rng.bool() {
                    let size = rng.usize(..1000);
                    let frame: Vec<u8> = (0..size).map(|_| rng.u8(..)).collect();
                    end.link.push(|out| out.put_slice(&frame));
                    end.pushed.push(frame);
                }
            }
            a.step(&mut b, &mut rng, max, loss);
            b.step(&mut a, &mut rng, max, loss);
            if round >= 40 && a.link.is_flushed() && b.link.is_flushed() {
                break;
            }
        }
        assert!(a.arrived == b.pushed && b.arrived == a.pushed, "seed {seed}");
    }
}

#[test]
fn small_frames_share_a_packet() {
    let mut link = Link::default();
    for _ in 0..1000 {
        link.push(|out| out.put_u64(7));
    }
    assert_eq!(packets(&mut link, usize::MAX).len(), 1);
}

#[test]
fn a_silent_receiver_is_sent_one_window_and_then_only_probes() {
    let mut link = Link::default();
    link.push(|out| out.put_bytes(7, 3 * WINDOW));
    let data =
        |packets: Vec<Bytes>| packets.iter().map(|it| it.len() - Packet::HEADER).sum::<usize>();
    assert_eq!(WINDOW, data(packets(&mut link, usize::MAX)));

    let mut probes = 0;
    for _ in 0..10 * PATIENCE.1 {
        link.tick();
        probes += packets(&mut link, usize::MAX).len();
    }
    assert_eq!(probes, 12);
}

#[test]
fn a_frame_that_is_too_large_is_passed_over_without_being_held() {
    let (mut a, mut b) = (Link::default(), Link::default());
    a.push(|out| out.put_bytes(7, 3 * WINDOW));
    a.push(|out| out.put_slice(b"next"));

    deliver(&mut b, &packets(&mut a, usize::MAX)[0]);
    assert_eq!(b.next_arrival(100), Some(Arrival::Stub([7; STUB][..].into())));
    exchange(&mut a, &mut b);
    assert!(b.incoming.capacity() < 100);
    assert_eq!(frames(&mut b, 100), [b"next"]);
}

#[test]
fn the_memory_of_a_large_frame_is_given_back() {
    let (mut a, mut b) = (Link::default(), Link::default());
    a.push(|out| out.put_bytes(7, 3 * WINDOW));
    exchange(&mut a, &mut b);
    assert!(frames(&mut b, MAX_FRAME) == [vec![7; 3 * WINDOW]]);
    assert!(!a.outgoing.try_reclaim(SPARE) && !b.incoming.try_reclaim(SPARE));
}

#[test]
fn a_receipt_for_bytes_that_were_never_queued_confirms_nothing() {
    let mut link = Link::default();
    link.push(|out| out.put_u8(7));
    link.receive(Segment { offset: u64::MAX, received: u64::MAX, data: b"stray" });
    assert!(!link.is_flushed());
    assert_eq!(link.next_arrival(MAX_FRAME), None);
}

#[test]
fn random_segments_never_panic_or_give_a_frame_past_the_limit() {
    let (mut rng, mut count) = (Rng::with_seed(1), 0);
    for _ in 0..5000 {
        let mut data = vec![0, 0, rng.u8(..2), rng.u8(..)];
        data.extend((0..rng.usize(..200)).map(|_| rng.u8(..2)));
        let mut link = Link::default();
        link.push(|out| out.extend_from_slice(&data));
        for offset in [0, rng.u64(..200)] {
            link.receive(Segment { offset, received: rng.u64(..200), data: &data });
        }
        for frame in frames(&mut link, 64) {
            assert!(frame.len() <= 64);
            count += 1;
        }
        while link.next_segment(64).is_some() {}
    }
    assert!(count > 1000);
}
