//! The blocks that make up tool results, prompts and resources.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::{Deserialize, Serialize};

use crate::{Annotations, JsonObject, ObjectWriter, ResourceDefinition, Revision};

/// One block of a tool result or a prompt.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Content {
    /// What the block holds.
    #[serde(flatten)]
    pub kind: ContentKind,
    /// Hints for the host.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub annotations: Option<Box<Annotations>>,
    /// Data for the host that the model does not read.
    #[serde(rename = "_meta", skip_serializing_if = "Option::is_none")]
    pub meta: Option<Box<JsonObject>>,
}

/// What a block of [`Content`] holds.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case", rename_all_fields = "camelCase")]
#[non_exhaustive]
pub enum ContentKind {
    /// Text.
    Text {
        /// The text.
        text: String,
    },
    /// A picture.
    Image {
        /// The file, in base64.
        data: String,
        /// Its type, such as `image/png`.
        mime_type: String,
    },
    /// A sound.
    Audio {
        /// The file, in base64.
        data: String,
        /// Its type, such as `audio/wav`.
        mime_type: String,
    },
    /// A resource's contents, in place.
    Resource {
        /// The contents.
        resource: Box<ResourceContents>,
    },
    /// A pointer to a resource that the client can read.
    ResourceLink(Box<ResourceDefinition>),
}

impl Content {
    /// Its text, or that of the resource in it: what a model reads as text.
    #[doc(hidden)]
    pub fn readable_text(&self) -> Option<&str> {
        match &self.kind {
            ContentKind::Resource { resource } if let ResourceBody::Text(it) = &resource.body => {
                Some(it)
            }
            _ => self.as_text(),
        }
    }

    /// A block of text.
    pub fn text(text: impl Into<String>) -> Self {
        ContentKind::Text { text: text.into() }.into()
    }

    /// A picture, from the bytes of its file.
    pub fn image(bytes: impl AsRef<[u8]>, mime_type: impl Into<String>) -> Self {
        let data = BASE64_STANDARD.encode(bytes);
        ContentKind::Image { data, mime_type: mime_type.into() }.into()
    }

    /// A sound, from the bytes of its file.
    pub fn audio(bytes: impl AsRef<[u8]>, mime_type: impl Into<String>) -> Self {
        let data = BASE64_STANDARD.encode(bytes);
        ContentKind::Audio { data, mime_type: mime_type.into() }.into()
    }

    /// A resource's contents, in place.
    pub fn resource(contents: ResourceContents) -> Self {
        ContentKind::Resource { resource: Box::new(contents) }.into()
    }

    /// A pointer to a resource that the client can read.
    pub fn link(uri: impl Into<String>, name: impl Into<String>) -> Self {
        let resource =
            ResourceDefinition { uri: uri.into(), name: name.into(), ..Default::default() };
        ContentKind::ResourceLink(Box::new(resource)).into()
    }

    /// Adds hints for the host.
    #[must_use]
    pub fn with_annotations(mut self, annotations: Annotations) -> Self {
        self.annotations = Some(Box::new(annotations));
        self
    }

    /// Adds a member to the block's `_meta`.
    #[must_use]
    pub fn with_meta(mut self, key: impl Into<String>, value: serde_json::Value) -> Self {
        self.meta.get_or_insert_default().insert(key.into(), value);
        self
    }

    /// The text, if this is a block of text.
    pub fn as_text(&self) -> Option<&str> {
        match &self.kind {
            ContentKind::Text { text } => Some(text),
            _ => None,
        }
    }

    /// Writes the block's members. A kind that the revision lacks is described in text.
    #[doc(hidden)]
    pub fn write(mut self, revision: Revision, block: &mut ObjectWriter<'_>) {
        let mut media = |kind, data: &str, mime_type: &str| {
            block.value("type", kind);
            block.text("data", data);
            block.value("mimeType", mime_type);
        };
        match self.kind {
            ContentKind::Text { text } => write_text(block, &text),
            ContentKind::Image { data, mime_type } => media("image", &data, &mime_type),
            ContentKind::Audio { mime_type, .. } if revision < Revision::V2025_03_26 => {
                write_text(
                    block,
                    &format!("[Audio ({mime_type}) that this client cannot receive]"),
                );
            }
            ContentKind::Audio { data, mime_type } => media("audio", &data, &mime_type),
            ContentKind::Resource { resource } => {
                block.value("type", "resource");
                block.object("resource", |contents| resource.write(revision, contents));
            }
            ContentKind::ResourceLink(link) if revision < Revision::V2025_06_18 => {
                write_text(block, &format!("[Resource {}: {}]", link.name, link.uri));
            }
            ContentKind::ResourceLink(mut link) => {
                // A link and its block share these two members on the wire.
                self.annotations = self.annotations.or(link.annotations.take().map(Box::new));
                self.meta = self.meta.or(link.meta.take().map(Box::new));
                block.value("type", "resource_link");
                block.splice(&crate::Definition::to_json(&*link, revision));
            }
        }
        if let Some(mut annotations) = self.annotations {
            annotations.restrict_to(revision);
            block.value("annotations", &annotations);
        }
        write_meta(block, revision, self.meta.as_deref());
    }
}

fn write_text(block: &mut ObjectWriter<'_>, text: &str) {
    block.raw("type", "\"text\"");
    block.text("text", text);
}

fn write_meta(object: &mut ObjectWriter<'_>, revision: Revision, meta: Option<&JsonObject>) {
    object.optional("_meta", meta.filter(|_| revision >= Revision::V2025_06_18));
}

impl From<ContentKind> for Content {
    fn from(kind: ContentKind) -> Self {
        Self { kind, annotations: None, meta: None }
    }
}

impl From<String> for Content {
    fn from(text: String) -> Self {
        Self::text(text)
    }
}

impl From<&str> for Content {
    fn from(text: &str) -> Self {
        Self::text(text)
    }
}

/// What a resource holds.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ResourceContents {
    /// The resource's address.
    pub uri: String,
    /// Its type, such as `text/markdown`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mime_type: Option<String>,
    /// The text or the bytes.
    #[serde(flatten)]
    pub body: ResourceBody,
    /// Data for the host that the model does not read.
    #[serde(rename = "_meta", skip_serializing_if = "Option::is_none")]
    pub meta: Option<JsonObject>,
}

/// The text or the bytes of a resource.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ResourceBody {
    /// Text.
    Text(String),
    /// Bytes, in base64.
    Blob(String),
}

impl ResourceContents {
    /// Contents that are text.
    pub fn text(uri: impl Into<String>, text: impl Into<String>) -> Self {
        Self { uri: uri.into(), mime_type: None, body: ResourceBody::Text(text.into()), meta: None }
    }

    /// Contents that are bytes.
    pub fn bytes(uri: impl Into<String>, bytes: impl AsRef<[u8]>) -> Self {
        let body = ResourceBody::Blob(BASE64_STANDARD.encode(bytes));
        Self { uri: uri.into(), mime_type: None, body, meta: None }
    }

    /// Sets the type, such as `text/markdown`.
    #[must_use]
    pub fn with_mime_type(mut self, mime_type: impl Into<String>) -> Self {
        self.mime_type = Some(mime_type.into());
        self
    }

    /// Writes the members that the revision has.
    #[doc(hidden)]
    pub fn write(&self, revision: Revision, contents: &mut ObjectWriter<'_>) {
        contents.value("uri", &self.uri);
        contents.optional("mimeType", self.mime_type.as_ref());
        match &self.body {
            ResourceBody::Text(text) => contents.text("text", text),
            ResourceBody::Blob(blob) => contents.text("blob", blob),
        }
        write_meta(contents, revision, self.meta.as_ref());
    }
}
