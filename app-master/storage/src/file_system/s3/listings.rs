//! Listings that hold keys which are not paths, such as `a//b`, or the folder marker `a/`.
//!
//! object_store refuses a whole listing for one such key, or takes a marker for a file. So its HTTP client is wrapped,
//! and each part of a key that is no name gets [`ODD`] before it.

use std::sync::Arc;

use object_store::ClientOptions;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpRequest, HttpResponse, HttpService, ReqwestConnector,
};
use parking_lot::Mutex;
use roxmltree::{Document, Node};

/// A character that Unicode sets aside for a program's own use. By itself it is the name of a folder's marker.
pub const ODD: &str = "\u{fdd0}";

/// It keeps the last client that it made, which is the store's own.
#[derive(Clone, Debug, Default)]
pub struct Connector(pub Arc<Mutex<Option<HttpClient>>>);

impl HttpConnector for Connector {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        let plain = ReqwestConnector::default().connect(options)?;
        Ok(HttpClient::new(Mending(self.0.lock().insert(plain).clone())))
    }
}

#[derive(Debug)]
struct Mending(HttpClient);

#[async_trait::async_trait]
impl HttpService for Mending {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let is_listing = request.uri().query().is_some_and(|query| query.contains("list-type=2"));
        let response = self.0.execute(request).await?;
        if !is_listing {
            return Ok(response);
        }
        let (head, body) = response.into_parts();
        let body = body.bytes().await?;
        Ok(HttpResponse::from_parts(
            head,
            str::from_utf8(&body).ok().and_then(mend).map_or(body.clone(), Into::into).into(),
        ))
    }
}

/// `None` if it is not XML, which object_store then says.
fn mend(listing: &str) -> Option<String> {
    let (document, mut mended, mut copied) = (Document::parse(listing).ok()?, String::new(), 0);
    let keys = document.descendants().filter(|node| node.has_tag_name("Key") || node.has_tag_name("Prefix"));
    for (node, text) in keys.filter_map(|node| Some((node, node.first_child()?.range()))) {
        // The slash that ends a prefix belongs to no name.
        let end = text.end - usize::from(node.has_tag_name("Prefix") && listing[text.clone()].ends_with('/'));
        let name = |name| if matches!(name, "" | "." | "..") { format!("{ODD}{name}") } else { name.to_owned() };
        mended += &listing[copied..text.start];
        mended += &Vec::from_iter(listing[text.start..end].split('/').map(name)).join("/");
        copied = end;
    }
    Some(mended + &listing[copied..])
}

/// One page of unfinished uploads.
pub struct Uploads {
    /// Each one's key and id.
    pub open: Vec<(String, String)>,
    pub is_truncated: bool,
}

impl Uploads {
    pub fn parse(page: &str) -> Result<Self, roxmltree::Error> {
        let document = Document::parse(page)?;
        let field = |node: Node, name| Some(node.children().find(|it| it.has_tag_name(name))?.text()?.to_owned());
        let uploads = document.descendants().filter(|node| node.has_tag_name("Upload"));
        Ok(Self {
            open: uploads.filter_map(|upload| field(upload, "Key").zip(field(upload, "UploadId"))).collect(),
            is_truncated: field(document.root_element(), "IsTruncated").is_some_and(|text| text == "true"),
        })
    }
}
