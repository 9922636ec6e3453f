//! A server on loopback that takes connections and never finishes with one.

use std::{
    io::Write,
    net::{Shutdown, TcpListener, TcpStream},
    sync::{Arc, Mutex},
    thread,
};

pub struct Tarpit {
    pub address: String,
    connections: Arc<Mutex<Vec<TcpStream>>>,
}

impl Tarpit {
    /// It reads nothing and sends nothing.
    pub fn deaf() -> Self {
        Self::sending(Vec::new(), 1)
    }

    /// It sends the first half of a response of 16 MB.
    pub fn halfway() -> Self {
        Self::sending([&b"HTTP/1.1 200 OK\r\ncontent-length: 16000000\r\n\r\n"[..], &vec![b'x'; 8_000_000]].concat(), 1)
    }

    /// It sends without end.
    pub fn flooding() -> Self {
        Self::sending(vec![b'x'; 1 << 20], usize::MAX)
    }

    fn sending(bytes: Vec<u8>, times: usize) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let tarpit = Self { address: listener.local_addr().unwrap().to_string(), connections: Arc::default() };
        let (connections, bytes) = (Arc::downgrade(&tarpit.connections), Arc::new(bytes));
        thread::spawn(move || {
            while let (Ok((mut stream, _)), Some(connections)) = (listener.accept(), connections.upgrade()) {
                connections.lock().unwrap().push(stream.try_clone().unwrap());
                let bytes = bytes.clone();
                // An answer that comes before the request is a protocol error.
                thread::spawn(move || match stream.peek(&mut [0])? {
                    // The client has closed it before it sent anything.
                    0 => stream.shutdown(Shutdown::Both),
                    _ => (0..times).try_for_each(|_| stream.write_all(&bytes)),
                });
            }
        });
        tarpit
    }

    pub fn url(&self) -> String {
        format!("http://{}/", self.address)
    }

    pub fn accepted(&self) -> usize {
        self.connections.lock().unwrap().len()
    }

    /// The connections that the client has not reset.
    pub fn open(&self) -> usize {
        self.connections.lock().unwrap().iter().filter(|stream| stream.peer_addr().is_ok()).count()
    }

    /// The connections that the client has neither reset nor closed in order. It asks the kernel, and reads nothing.
    pub fn established(&self) -> usize {
        const ESTABLISHED: &str = "01";
        let local = format!("0100007F:{:04X}", self.address.rsplit(':').next().unwrap().parse::<u16>().unwrap());
        let table = std::fs::read_to_string("/proc/net/tcp").unwrap();
        let rows = table.lines().map(|row| row.split_whitespace().collect::<Vec<_>>());
        rows.filter(|row| row[1] == local && row[3] == ESTABLISHED).count()
    }
}

impl Drop for Tarpit {
    /// Wakes the thread that accepts, which then ends.
    fn drop(&mut self) {
        self.connections = Arc::default();
        _ = TcpStream::connect(&self.address);
    }
}
