//! What Amazon's S3 does and SeaweedFS does not, on a server that answers by script.

use std::io::{BufReader, Read};
use std::net::TcpListener;
use std::sync::Arc;

use parking_lot::Mutex;

use super::*;

/// Returns the store, and the first line of each request that it has had. `None` loses the reply.
fn scripted(mut answer: impl FnMut(&str) -> Option<(u16, String)> + Send + 'static) -> (S3, Arc<Mutex<Vec<String>>>) {
    let (listener, requests) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::<Mutex<Vec<String>>>::default());
    let store = AmazonS3Builder::new().with_endpoint(format!("http://{}", listener.local_addr().unwrap()));
    let store =
        store.with_bucket_name("bucket").with_allow_http(true).with_access_key_id("a").with_secret_access_key("b");
    let seen = Arc::clone(&requests);
    std::thread::spawn(move || {
        for socket in listener.incoming().flatten() {
            let mut reader = BufReader::new(&socket);
            let head = Vec::from_iter((&mut reader).lines().map(Result::unwrap).take_while(|line| !line.is_empty()));
            let length = head.iter().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
            io::copy(&mut reader.take(length.unwrap_or(0)), &mut io::sink()).unwrap();
            let line = head[0].replace("%2F", "/");
            seen.lock().push(line.clone());
            if let Some((status, body)) = answer(&line) {
                let length = body.len();
                _ = write!(
                    &socket,
                    "HTTP/1.1 {status} -\r\nConnection: close\r\nETag: \"e\"\r\nContent-Length: {length}\r\n\r\n{body}"
                );
            }
        }
    });
    (S3::built_by(store).unwrap(), requests)
}

fn page(keys: &[&str], prefixes: &[&str], rest: &str) -> Option<(u16, String)> {
    let key = |key| {
        format!("<Contents><Key>{key}</Key><Size>1</Size><LastModified>2026-01-01T00:00:00Z</LastModified></Contents>")
    };
    let prefix = |prefix| format!("<CommonPrefixes><Prefix>{prefix}</Prefix></CommonPrefixes>");
    let listed: String = keys.iter().map(key).chain(prefixes.iter().map(prefix)).collect();
    Some((
        200,
        format!(
            r#"<ListBucketResult xmlns="http://s3.amazonaws.com/doc/2006-03-01/">{listed}{rest}</ListBucketResult>"#
        ),
    ))
}

#[test]
fn a_folder_exists_although_the_first_page_of_its_listing_is_empty() {
    let (store, _) = scripted(|request| match request {
        _ if request.starts_with("HEAD") => Some((404, String::new())),
        _ if request.contains("continuation-token=more") => page(&["a/1"], &[], ""),
        _ => page(&[], &[], "<IsTruncated>true</IsTruncated><NextContinuationToken>more</NextContinuationToken>"),
    });
    assert!(matches!(store.entry("/a".as_ref()), Ok(Entry::Folder)));
}

#[test]
fn markers_are_not_listed_and_a_key_that_is_no_path_spoils_only_itself() {
    let (store, _) = scripted(|request| match request {
        _ if request.contains("prefix=a/empty/") => page(&["a/empty/"], &[], ""),
        _ if request.contains("prefix=a/deep/") => page(&["a/deep/x//y"], &[], ""),
        _ => page(&["a/", "a/R&amp;D"], &["a//", "a/deep/", "a/empty/"], ""),
    });
    let listed = store.list("/a".as_ref()).unwrap();
    let [(name, Entry::File(_)), (deep, Entry::Folder), (_, Entry::Other(odd))] = &listed[..] else {
        panic!("{listed:?}")
    };
    assert_eq!([name, deep], ["R&D", "deep"]);
    assert!(odd.contains("the key a/ is not a path"), "{odd}");
    assert!(store.remove_all("/a/deep".as_ref()).unwrap_err().to_string().contains("a/deep/x//y is not a path"));
}

#[test]
fn a_part_is_published_although_the_reply_to_that_was_lost() {
    for (stored, is_published) in [("12345", true), ("123", false)] {
        let mut is_first = true;
        let (store, _) = scripted(move |request| match request.split(' ').next()? {
            "POST" if request.contains("?delete") => {
                Some((200, "<DeleteResult><Deleted><Key>a/note</Key></Deleted></DeleteResult>".into()))
            }
            "POST" if std::mem::take(&mut is_first) => None,
            "POST" => Some((404, "<Error><Code>NoSuchUpload</Code></Error>".into())),
            _ => Some((200, stored.into())),
        });
        let receipt = serde_json::to_vec(&Receipt { id: "7".into(), parts: vec!["e".into()], size: 5 }).unwrap();
        assert_eq!(store.publish("/a/note".as_ref(), "/a/part".as_ref(), &receipt.into()).is_ok(), is_published);
    }
}

#[test]
fn uploads_that_nothing_notes_are_aborted_on_every_page_and_those_of_others_are_left() {
    let (store, requests) = scripted(|request| {
        let upload = |key, id| format!("<Upload><Key>a/{key}</Key><UploadId>{id}</UploadId></Upload>");
        let page = match request.contains("upload-id-marker=2") {
            true => upload("own", 3),
            false => upload("own", 1) + &upload("other", 2) + "<IsTruncated>true</IsTruncated>",
        };
        Some((200, format!("<ListMultipartUploadsResult>{page}</ListMultipartUploadsResult>")))
    });
    store.abandon_unpublished("/a".as_ref(), &|name| name == "own").unwrap();
    let aborted = Vec::from_iter(requests.lock().iter().filter(|request| request.starts_with("DELETE")).cloned());
    assert_eq!(aborted, [1, 3].map(|id| format!("DELETE /bucket/a/own?uploadId={id} HTTP/1.1")));
}

#[test]
fn a_download_needs_no_right_to_list_even_if_its_file_is_empty_or_missing() {
    let body = |status, text: &str| Some((status, text.to_owned()));
    let (store, _) = scripted(move |request| match request.trim_end_matches(" HTTP/1.1") {
        "GET /bucket/full" => body(200, "steam"),
        "GET /bucket/empty" => body(200, ""),
        "GET /bucket/missing" => body(404, ""),
        _ => body(403, "AccessDenied"),
    });
    let download = |name: &str| {
        let mut bytes = Vec::new();
        store.download(name.as_ref(), &mut bytes).map(|()| bytes)
    };
    assert_eq!(download("/full").unwrap(), b"steam");
    assert_eq!(download("/empty").unwrap(), b"");
    assert_eq!(download("/missing").unwrap_err().kind(), io::ErrorKind::NotFound);
    assert!(download("/secret").unwrap_err().to_string().contains("AccessDenied"));
}
