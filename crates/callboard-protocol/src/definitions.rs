//! How a server describes itself and its tools, resources and prompts.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::Revision::{self, V2025_03_26, V2025_06_18, V2025_11_25};
use crate::{Annotations, JsonObject};

/// A description whose fields arrived in different revisions.
pub trait Definition: Serialize + Clone {
    /// Clears the fields that `revision` does not have.
    fn restrict_to(&mut self, revision: Revision);

    /// The description as a client of `revision` gets it.
    fn to_json(&self, revision: Revision) -> String {
        let mut restricted = self.clone();
        restricted.restrict_to(revision);
        serde_json::to_string(&restricted).expect("definitions have string keys")
    }
}

/// Declares a definition: its required fields, then its optional ones, each with the revision
/// that added it if that was not the first.
macro_rules! definition {
    (
        $(#[$doc:meta])* $name:ident {
            $($(#[$required_doc:meta])* $required:ident: $required_type:ty,)*
        } optional {
            $($(#[$attribute:meta])* $field:ident: $type:ty $(=> $since:ident)?,)*
        } $(nested $nested:ident)?
    ) => {
        $(#[$doc])*
        #[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
        #[serde(rename_all = "camelCase")]
        pub struct $name {
            $($(#[$required_doc])* pub $required: $required_type,)*
            $(
                $(#[$attribute])*
                #[serde(skip_serializing_if = "Option::is_none")]
                pub $field: Option<$type>,
            )*
        }

        impl Definition for $name {
            fn restrict_to(&mut self, _revision: Revision) {
                $($(self.$field.take_if(|_| _revision < $since);)?)*
                $(self.$nested.iter_mut().for_each(|nested| nested.restrict_to(_revision));)?
            }
        }
    };
}

impl<T: Definition> Definition for Vec<T> {
    fn restrict_to(&mut self, revision: Revision) {
        self.iter_mut().for_each(|item| item.restrict_to(revision));
    }
}

definition! {
    /// A picture that a host may show beside a name.
    Icon {
        /// An `https:` or `data:` URI.
        src: String,
    } optional {
        /// Its type, such as `image/svg+xml`.
        mime_type: String,
        /// The sizes that it suits, such as `48x48` or `any`.
        sizes: Vec<String>,
        /// The background that it suits: `light` or `dark`.
        theme: String,
    }
}

impl<T: Into<String>> From<T> for Icon {
    fn from(src: T) -> Self {
        Self { src: src.into(), ..Self::default() }
    }
}

definition! {
    /// The name and version of a client or a server.
    Implementation {
        /// The name for programs.
        name: String,
        /// The version.
        #[serde(default)]
        version: String,
    } optional {
        /// The name for people.
        title: String => V2025_06_18,
        /// What it does.
        description: String => V2025_11_25,
        /// Its home page.
        website_url: String => V2025_11_25,
        /// Pictures for it.
        icons: Vec<Icon> => V2025_11_25,
    }
}

definition! {
    /// Hints about what a tool does. They stop nothing, and hosts need not believe them.
    ToolAnnotations {} optional {
        /// The name for people.
        title: String,
        /// The tool changes nothing.
        read_only_hint: bool,
        /// The tool may delete or overwrite.
        destructive_hint: bool,
        /// A repeated call has no further effect.
        idempotent_hint: bool,
        /// The tool reaches things outside the server's own data.
        open_world_hint: bool,
    }
}

definition! {
    /// A tool, as `tools/list` shows it.
    ToolDefinition {
        /// The name to call it by.
        name: String,
        /// The JSON Schema of its arguments.
        input_schema: Value,
    } optional {
        /// The name for people.
        title: String => V2025_06_18,
        /// What it does, for the model.
        description: String,
        /// The JSON Schema of its structured result.
        output_schema: Value => V2025_06_18,
        /// Hints about what it does.
        annotations: ToolAnnotations => V2025_03_26,
        /// Whether it may or must be called as a task. Only 2025-11-25 has this.
        execution: Value => V2025_11_25,
        /// Pictures for it.
        icons: Vec<Icon> => V2025_11_25,
        /// Data for the host.
        #[serde(rename = "_meta")]
        meta: JsonObject => V2025_06_18,
    }
}

definition! {
    /// A resource with a fixed address, as `resources/list` shows it.
    ResourceDefinition {
        /// Its address.
        uri: String,
        /// The name for programs.
        name: String,
    } optional {
        /// The name for people.
        title: String => V2025_06_18,
        /// What it holds.
        description: String,
        /// Its type, such as `text/markdown`.
        mime_type: String,
        /// Its size in bytes.
        size: u64,
        /// Hints for the host.
        annotations: Annotations,
        /// Pictures for it.
        icons: Vec<Icon> => V2025_11_25,
        /// Data for the host.
        #[serde(rename = "_meta")]
        meta: JsonObject => V2025_06_18,
    } nested annotations
}

/// A family of resources, as `resources/templates/list` shows it. Its `uri` is a template.
#[derive(Clone, Debug)]
pub struct TemplateDefinition(pub ResourceDefinition);

impl Serialize for TemplateDefinition {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut json = serde_json::to_value(&self.0).map_err(serde::ser::Error::custom)?;
        if let Some(members) = json.as_object_mut() {
            members.shift_remove("size");
            members.shift_remove("uri");
            members.shift_insert(0, "uriTemplate".into(), self.0.uri.clone().into());
        }
        json.serialize(serializer)
    }
}

impl Definition for TemplateDefinition {
    fn restrict_to(&mut self, revision: Revision) {
        self.0.restrict_to(revision);
    }
}

definition! {
    /// One argument of a prompt.
    PromptArgument {
        /// Its name.
        name: String,
        /// Whether it must be given.
        #[serde(default)]
        required: bool,
    } optional {
        /// The name for people.
        title: String => V2025_06_18,
        /// What to give.
        description: String,
    }
}

definition! {
    /// A prompt, as `prompts/list` shows it.
    PromptDefinition {
        /// The name to get it by.
        name: String,
    } optional {
        /// The name for people.
        title: String => V2025_06_18,
        /// What it is for.
        description: String,
        /// What it takes.
        arguments: Vec<PromptArgument>,
        /// Pictures for it.
        icons: Vec<Icon> => V2025_11_25,
        /// Data for the host.
        #[serde(rename = "_meta")]
        meta: JsonObject => V2025_06_18,
    } nested arguments
}
