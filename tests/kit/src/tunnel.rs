//! A company's proxy, which speaks HTTP's CONNECT and SOCKS5. Whatever is asked for, it leads to the tests' API server.

use std::{
    io,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
};

use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
};

use crate::plane;

pub struct Tunnel {
    pub address: String,
    opened: Arc<AtomicUsize>,
    _runtime: tokio::runtime::Runtime,
}

impl Tunnel {
    pub fn start() -> Self {
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let (address, opened) = (listener.local_addr().unwrap().to_string(), Arc::new(AtomicUsize::new(0)));
        let (server, counter) = (plane().client.server.trim_start_matches("https://"), opened.clone());
        runtime.spawn(async move {
            while let Ok((mut client, _)) = listener.accept().await {
                counter.fetch_add(1, SeqCst);
                tokio::spawn(async move {
                    shake_hands(&mut client).await?;
                    tokio::io::copy_bidirectional(&mut client, &mut TcpStream::connect(server).await?).await
                });
            }
        });
        Self { address, opened, _runtime: runtime }
    }

    /// Whether it has had a connection since the last call.
    pub fn was_used(&self) -> bool {
        self.opened.swap(0, SeqCst) > 0
    }
}

async fn shake_hands(client: &mut TcpStream) -> io::Result<()> {
    const SOCKS5: u8 = 5;
    if client.read_u8().await? != SOCKS5 {
        let mut head = Vec::new();
        while !head.ends_with(b"\r\n\r\n") {
            head.push(client.read_u8().await?);
        }
        return client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await;
    }
    let methods = client.read_u8().await?;
    client.read_exact(&mut vec![0; methods.into()]).await?;
    client.write_all(&[SOCKS5, 0]).await?;
    // A request for a name ends with the name's length, the name, and two bytes for the port.
    let mut request = [0; 5];
    client.read_exact(&mut request).await?;
    client.read_exact(&mut vec![0; usize::from(request[4]) + 2]).await?;
    client.write_all(&[SOCKS5, 0, 0, 1, 0, 0, 0, 0, 0, 0]).await
}
