//! A network that can be cut. While it is, nothing gets through, not even the news that a connection was closed.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Condvar, Mutex};

#[derive(Clone)]
pub struct Link {
    pub port: u16,
    is_cut: Arc<(Mutex<bool>, Condvar)>,
}

impl Link {
    pub fn to(port: u16) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let link = Self { port: listener.local_addr().unwrap().port(), is_cut: Arc::default() };
        let own = link.clone();
        std::thread::spawn(move || {
            for near in listener.incoming().flatten() {
                own.wait();
                let Ok(far) = TcpStream::connect(("127.0.0.1", port)) else { continue };
                for (from, to) in [(near.try_clone().unwrap(), far.try_clone().unwrap()), (far, near)] {
                    let own = own.clone();
                    std::thread::spawn(move || own.carry(from, to));
                }
            }
        });
        link
    }

    pub fn cut(&self, is_cut: bool) {
        *self.is_cut.0.lock().unwrap() = is_cut;
        self.is_cut.1.notify_all();
    }

    fn wait(&self) {
        drop(self.is_cut.1.wait_while(self.is_cut.0.lock().unwrap(), |is_cut| *is_cut));
    }

    fn carry(&self, mut from: TcpStream, mut to: TcpStream) {
        let mut buffer = vec![0; 64 << 10];
        drop(to.set_nodelay(true));
        loop {
            let count = from.read(&mut buffer).unwrap_or(0);
            self.wait();
            if count == 0 || to.write_all(&buffer[..count]).is_err() {
                return drop(to.shutdown(Shutdown::Both));
            }
        }
    }
}
