//! Executors that are busy, frozen, slow or broken, and who may connect to them.

use std::io::{Read, Write};
use std::net::{Shutdown, SocketAddr, TcpStream};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{env, fs, process};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use stokehold::{Context, Rdd};

use crate::{calls, count_call, wait_until};

const TIMEOUT: Duration = Duration::from_secs(4);

on_both_backends! {
    long_tasks_among_short_ones_do_not_wait_for_each_other,
}

on_the_cluster! {
    an_executor_that_cannot_write_its_scratch_files_is_replaced,
    the_driver_and_the_executors_tell_a_stranger_nothing,
    silent_connections_are_shed,
    dropped_connections_cost_no_task_and_no_executor,
}

on_the_cluster! {
    with ["--conf", "stokehold.executor.timeout=4s"];
    a_busy_executor_is_not_taken_for_dead,
    a_frozen_executor_is_replaced_and_its_late_result_ignored,
}

on_the_cluster! {
    with ["--conf", "stokehold.speculation=true"];
    a_copy_of_a_straggler_wins_and_is_saved_once,
}

fn is_alive(process: u32) -> bool {
    kill(Pid::from_raw(process as i32), None).is_ok()
}

fn scratch() -> PathBuf {
    env::var_os("STOKE_SCRATCH").unwrap().into()
}

/// One partition on each of the two executors.
fn on_each_executor(ctx: &Context, folder: &Path) -> Rdd<()> {
    ctx.parallelize([(), ()], 2).with(folder.to_owned()).map(|folder, ()| {
        count_call(folder, "met");
        wait_until("the other executor", || calls(folder, "met") >= 2);
    })
}

fn long_tasks_among_short_ones_do_not_wait_for_each_other(ctx: &Context, folder: &Path) {
    let numbers = ctx.parallelize(0..3000u64, 3000).with(folder.to_owned()).map(|folder, n| {
        if n == 2000 {
            wait_until("the tasks that were queued behind this one", || calls(folder, "later") == 20);
        } else if (2001..=2020).contains(&n) {
            count_call(folder, "later");
        }
        n
    });
    assert!(numbers.collect().unwrap().into_iter().eq(0..3000));
}

fn an_executor_that_cannot_write_its_scratch_files_is_replaced(ctx: &Context, folder: &Path) {
    let (broken, its_scratch) =
        on_each_executor(ctx, folder).map(|()| (process::id(), scratch())).collect().unwrap().remove(0);
    fs::remove_dir(its_scratch).unwrap();
    let large = ctx.parallelize(0..6u64, 6).flat_map(|_| {
        let mut rng = fastrand::Rng::with_seed(0);
        (0..5).map(move |_| String::from_iter((0..1 << 20).map(|_| rng.alphanumeric())))
    });
    assert_eq!(large.repartition(2).count().unwrap(), 30);
    wait_until("the broken executor to go", || !is_alive(broken));
}

/// Copies of this process's descriptors, of which only sockets answer a socket's calls.
fn own_sockets() -> impl Iterator<Item = TcpStream> {
    use std::os::fd::BorrowedFd;
    let descriptors =
        fs::read_dir("/dev/fd").unwrap().filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
    let descriptors: Vec<_> = descriptors.collect();
    // SAFETY: the descriptor is only duplicated, which fails harmlessly if it has been closed since.
    let copies =
        descriptors.into_iter().filter_map(|fd| unsafe { BorrowedFd::borrow_raw(fd) }.try_clone_to_owned().ok());
    copies.map(TcpStream::from)
}

fn own_listeners() -> Vec<SocketAddr> {
    let sockets = own_sockets().filter(|socket| socket.peer_addr().is_err());
    sockets.filter_map(|socket| socket.local_addr().ok()).filter(|address| address.port() != 0).collect()
}

fn drop_own_connections() {
    own_sockets().filter(|socket| socket.peer_addr().is_ok()).for_each(|socket| _ = socket.shutdown(Shutdown::Both));
}

fn the_driver_and_the_executors_tell_a_stranger_nothing(ctx: &Context, folder: &Path) {
    const TLS_ALERT: u8 = 21;
    let shuffled = on_each_executor(ctx, folder).flat_map(|()| own_listeners()).repartition(2);
    let ports = [shuffled.collect().unwrap(), own_listeners()].concat();
    assert_eq!(ports.len(), 3);
    for port in ports {
        for greeting in [&b"GET / HTTP/1.1\r\n\r\n"[..], b"\x16\x03\x01\0\x04\x01\0\0\0"] {
            let (mut stream, mut answer) = (TcpStream::connect(port).unwrap(), Vec::new());
            stream.write_all(greeting).unwrap();
            stream.read_to_end(&mut answer).unwrap();
            assert!(matches!(answer[..], [TLS_ALERT, _, _, _, _, _, _]), "{answer:?}");
        }
    }
    assert_eq!(shuffled.count().unwrap(), 2);
}

fn silent_connections_are_shed(ctx: &Context, folder: &Path) {
    let executor = on_each_executor(ctx, folder).flat_map(|()| own_listeners()).collect().unwrap()[0];
    for port in [executor, own_listeners()[0]] {
        let crowd: Vec<_> = (0..300).map(|_| TcpStream::connect(port).unwrap()).collect();
        // Well before any time-out would close it.
        crowd[0].set_read_timeout(Some(Duration::from_secs(15))).unwrap();
        assert_eq!((&crowd[0]).read(&mut [0]).unwrap(), 0);
        assert_eq!(ctx.parallelize(0..100, 4).repartition(3).count().unwrap(), 100);
    }
}

fn dropped_connections_cost_no_task_and_no_executor(ctx: &Context, folder: &Path) {
    let maps = on_each_executor(ctx, folder).with(folder.to_owned()).flat_map(|folder, ()| {
        count_call(folder, "map");
        (0..400_000).map(crate::scatter)
    });
    let shuffled = maps.repartition(4).with(folder.to_owned()).map_partitions(|folder, numbers| {
        count_call(&folder, "reduce");
        numbers.enumerate().map(|(at, n)| {
            if at % 50_000 == 0 {
                drop_own_connections();
            }
            n % 1000
        })
    });
    let expected = 2 * (0..400_000).map(|n| crate::scatter(n) % 1000).sum::<u64>();
    for _ in 0..3 {
        assert_eq!(shuffled.sum().unwrap(), expected);
        drop_own_connections();
    }
    assert_eq!([calls(folder, "map"), calls(folder, "reduce")], [2, 3 * 4]);
}

fn a_busy_executor_is_not_taken_for_dead(ctx: &Context, folder: &Path) {
    let spin = ctx.parallelize([()], 1).with(folder.to_owned()).map(|folder, ()| {
        let (tries, start) = (count_call(folder, "try"), Instant::now());
        while start.elapsed() < TIMEOUT * 3 / 2 {}
        tries
    });
    assert_eq!(spin.collect().unwrap(), [1]);
}

fn a_frozen_executor_is_replaced_and_its_late_result_ignored(ctx: &Context, folder: &Path) {
    let tries = ctx.parallelize([()], 1).with(folder.to_owned()).map(|folder, ()| {
        let tries = count_call(folder, "try");
        if tries == 1 {
            fs::write(folder.join("frozen"), process::id().to_string()).unwrap();
            kill(Pid::this(), Signal::SIGSTOP).unwrap();
            wait_until("the retry", || calls(folder, "try") > 1);
        } else {
            let frozen = fs::read_to_string(folder.join("frozen")).unwrap().parse().unwrap();
            _ = kill(Pid::from_raw(frozen), Signal::SIGCONT);
            wait_until("the thawed executor to end", || !is_alive(frozen as u32));
        }
        tries
    });
    assert_eq!(tries.collect().unwrap(), [2]);
    assert_eq!(on_each_executor(ctx, folder).count().unwrap(), 2);
}

fn a_copy_of_a_straggler_wins_and_is_saved_once(ctx: &Context, folder: &Path) {
    let numbers = ctx.parallelize(0..8, 8).with(folder.to_owned()).map(|folder, n| {
        if n == 5 && count_call(folder, "try") == 1 {
            wait_until("the job to end without this task", || folder.join("out/_SUCCESS").exists());
            return -1;
        }
        n
    });
    numbers.save_as_text_file(folder.join("out")).unwrap();
    assert_eq!(ctx.text_file(folder.join("out")).collect().unwrap().concat(), "01234567");
}
