//! The pipe that ties the processes of a throw-away cluster to the command that made it.

/// Waits until standard input, whose other end only the owner holds, is closed. The kernel does that however the
/// owner ends. Without a lifeline it waits for ever.
pub async fn lifeline_closed(has_lifeline: bool) {
    if !has_lifeline {
        return std::future::pending().await;
    }
    // A thread of its own, because tokio's blocking pool would hold up the runtime's shutdown.
    let (closed, wait) = tokio::sync::oneshot::channel();
    std::thread::spawn(move || closed.send(std::io::copy(&mut std::io::stdin(), &mut std::io::sink())));
    drop(wait.await);
}
