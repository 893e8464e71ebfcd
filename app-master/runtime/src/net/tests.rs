use tokio::io::{AsyncReadExt, duplex, split};

use super::link::{Break, Link};
use super::*;

const SECOND: Duration = Duration::from_secs(1);

/// What a client with these credentials says of a driver's port.
async fn complaint(client: Credentials, service: Service) -> Option<String> {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = advertised("127.0.0.1", &listener).unwrap();
    serve(listener, &Credentials::new("secret", [1; 32]), Service::Driver, async |_| Ok(())).unwrap();
    dial(&address, &client, service, 60 * SECOND).await.err().map(|error| error.to_string())
}

#[tokio::test]
async fn only_the_same_secret_executable_and_service_are_admitted() {
    assert_eq!(complaint(Credentials::new("secret", [1; 32]), Service::Driver).await, None);
    for (secret, executable, service, cause) in [
        ("other", [1; 32], Service::Driver, "secret"),
        ("secret", [2; 32], Service::Driver, "different executable"),
        ("secret", [1; 32], Service::Blocks, "secret"),
    ] {
        assert!(complaint(Credentials::new(secret, executable), service).await.unwrap().contains(cause));
    }
}

#[tokio::test]
async fn every_message_arrives_once_and_in_order_wherever_connections_are_cut() {
    let ((to_far, mut near), (to_near, mut far)) = (Link::new(SECOND), Link::new(SECOND));
    (0..500u32).for_each(|n| [&to_far, &to_near].into_iter().for_each(|end| end.send(n).unwrap()));
    let (mut at_near, mut at_far, mut rng) = (Vec::<u32>::new(), Vec::<u32>::new(), fastrand::Rng::with_seed(1));
    while at_near.len() < 500 || at_far.len() < 500 {
        let ((near_end, left), (far_end, right)) = (duplex(64), duplex(64));
        let ((from_near, mut back), (from_far, mut onwards)) = (split(left), split(right));
        let (mut from_near, mut from_far) = (from_near.take(rng.u64(..900)), from_far.take(rng.u64(..900)));
        tokio::select! {
            biased;
            end = near.carry(near_end, 60, |n| at_near.push(n)) => panic!("{end:?}"),
            end = far.carry(far_end, 60, |n| at_far.push(n)) => panic!("{end:?}"),
            _ = tokio::io::copy(&mut from_near, &mut onwards) => {}
            _ = tokio::io::copy(&mut from_far, &mut back) => {}
            // What is left to send may be less than either cut.
            () = async { for _ in 0..200 { tokio::task::yield_now().await } } => {}
        }
    }
    assert!(at_near.into_iter().eq(0..500) && at_far.into_iter().eq(0..500));
}

#[tokio::test]
async fn a_farewell_is_told_from_a_dropped_connection_and_from_silence() {
    let ((sender, mut near), (_sender, mut far)) = (Link::<u8>::new(SECOND), Link::<u8>::new(SECOND / 1000));
    let (end, unread) = duplex(1024);
    assert!(matches!(far.carry(end, 3, |_: u8| ()).await, Break::Silence));
    assert!(matches!(far.carry(unread, u32::MAX, |_: u8| ()).await, Break::Dropped(_)));
    drop(sender);
    let (near_end, far_end) = duplex(1024);
    let ends = tokio::join!(near.carry(near_end, 60, |_: u8| ()), far.carry(far_end, u32::MAX, |_: u8| ()));
    assert!(matches!(ends, (Break::Farewell, Break::Farewell)));
}
