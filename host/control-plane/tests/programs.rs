//! Where the programs come from. The downloads are from a server on loopback.
#![allow(clippy::unwrap_used)]

use std::{
    fs,
    io::{BufRead, BufReader, Write},
    net::TcpListener,
    os::unix::fs::PermissionsExt,
    path::Path,
    thread,
};

use sha2::{Digest, Sha512};
use wopf_control_plane::Search;

fn search(directory: &Path) -> Search {
    Search { assets: None, path: directory.join("bin").into(), cache: directory.join("cache"), archives: String::new() }
}

fn put(directory: &Path, names: &[&str]) {
    fs::create_dir_all(directory).unwrap();
    for name in names {
        fs::write(directory.join(name), "").unwrap();
    }
}

/// Laid out as envtest's are.
fn archive() -> Vec<u8> {
    let mut builder = tar::Builder::new(flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast()));
    for name in ["etcd", "kube-apiserver", "kubectl"] {
        let mut header = tar::Header::new_gnu();
        header.set_size(name.len() as u64);
        builder.append_data(&mut header, format!("controller-tools/envtest/{name}"), name.as_bytes()).unwrap();
    }
    builder.into_inner().unwrap().finish().unwrap()
}

/// Serves the bytes once, and returns a list of archives that pins `pinned`.
fn serve(bytes: Vec<u8>, pinned: &[u8]) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (sum, address) = (hex::encode(Sha512::digest(pinned)), listener.local_addr().unwrap());
    thread::spawn(move || {
        let (mut stream, _) = listener.accept().unwrap();
        BufReader::new(&stream).lines().find(|line| line.as_ref().unwrap().is_empty());
        write!(stream, "HTTP/1.1 200 OK\r\ncontent-length: {}\r\n\r\n", bytes.len()).unwrap();
        stream.write_all(&bytes).unwrap();
    });
    let platforms = ["linux-amd64", "linux-arm64", "darwin-amd64", "darwin-arm64"];
    platforms.map(|platform| format!("{sum}  http://{address}/envtest-{platform}.tar.gz\n")).concat()
}

#[test]
fn the_assets_go_before_the_path() {
    let directory = tempfile::tempdir().unwrap();
    let (assets, mut search) = (directory.path().join("assets"), search(directory.path()));
    put(&directory.path().join("bin"), &["etcd", "kube-apiserver"]);
    assert_eq!(search.find().unwrap().etcd, directory.path().join("bin/etcd"));
    search.assets = Some(assets.clone());
    assert!(search.find().unwrap_err().to_string().contains("KUBEBUILDER_ASSETS names"));
    put(&assets, &["etcd", "kube-apiserver"]);
    assert_eq!(search.find().unwrap().etcd, assets.join("etcd"));
}

#[test]
fn without_conda_the_archive_is_downloaded_once() {
    let directory = tempfile::tempdir().unwrap();
    let search = Search { archives: serve(archive(), &archive()), ..search(directory.path()) };
    for _ in 0..2 {
        let programs = search.find().unwrap();
        assert_eq!(fs::read_to_string(&programs.api_server).unwrap(), "kube-apiserver");
        assert_eq!(fs::metadata(&programs.etcd).unwrap().permissions().mode() & 0o111, 0o111);
        assert!(programs.controller_manager.is_none());
    }
}

#[test]
fn an_archive_that_does_not_match_its_sum_is_not_unpacked() {
    let directory = tempfile::tempdir().unwrap();
    let search = Search { archives: serve(archive(), b"another"), ..search(directory.path()) };
    assert!(search.find().unwrap_err().to_string().contains("does not match its pinned SHA-512"));
    assert_eq!(fs::read_dir(&search.cache).unwrap().filter(|entry| entry.as_ref().unwrap().path().is_dir()).count(), 0);
}

#[test]
fn when_every_way_fails_the_error_says_what_to_install() {
    let directory = tempfile::tempdir().unwrap();
    fs::create_dir(directory.path().join("bin")).unwrap();
    let failing = ["/usr/bin/false", "/bin/false"].into_iter().find(|path| Path::new(path).exists()).unwrap();
    std::os::unix::fs::symlink(failing, directory.path().join("bin/conda")).unwrap();
    let error = search(directory.path()).find().unwrap_err().to_string();
    assert!(error.contains("install micromamba") && error.contains("conda failed"), "{error}");
}
