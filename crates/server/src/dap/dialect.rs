//! How a client counts and what it can show, from its `initialize`.

use std::path::{Path, PathBuf};

use lsp_types::Url;
use serde::Deserialize;

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
enum PathFormat {
    Uri,
    #[default]
    #[serde(other)]
    Path,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum ClientId {
    VsCode,
    Neovim,
    #[serde(other)]
    Other,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Dialect {
    #[serde(rename = "clientID", alias = "clientId")]
    client_id: ClientId,
    lines_start_at1: bool,
    columns_start_at1: bool,
    path_format: PathFormat,
    pub supports_variable_type: bool,
    pub supports_memory_references: bool,
    pub supports_progress_reporting: bool,
}

impl Default for Dialect {
    /// A field that a client does not know does no harm, but an event may.
    fn default() -> Dialect {
        Dialect {
            client_id: ClientId::Other,
            lines_start_at1: true,
            columns_start_at1: true,
            path_format: PathFormat::Path,
            supports_variable_type: true,
            supports_memory_references: true,
            supports_progress_reporting: false,
        }
    }
}

impl Dialect {
    /// The client's number for the line with this index from 0.
    pub fn line(self, index: u32) -> u32 {
        index.saturating_add(self.lines_start_at1.into())
    }

    pub fn line_index(self, line: u32) -> u32 {
        line.saturating_sub(self.lines_start_at1.into())
    }

    /// Columns count UTF-16 units.
    pub fn column(self, index: u32) -> u32 {
        index.saturating_add(self.columns_start_at1.into())
    }

    pub fn column_index(self, column: u32) -> u32 {
        column.saturating_sub(self.columns_start_at1.into())
    }

    /// VS Code and nvim-dap count a completion's start from 0, though they say that columns start at 1.
    pub fn completion_start(self, index: u32) -> u32 {
        if self.client_id == ClientId::Other { self.column(index) } else { index }
    }

    /// There is none for a path that is not UTF-8, unless it can be a URI.
    pub fn path(self, path: &Path) -> Option<String> {
        // An editor would take `..` out without heeding symbolic links.
        let has_parents = path.iter().any(|part| part == "..");
        let whole = if has_parents { path.canonicalize() } else { std::path::absolute(path) }.ok()?;
        match self.path_format {
            PathFormat::Path => whole.into_os_string().into_string().ok(),
            PathFormat::Uri => Url::from_file_path(whole).ok().map(String::from),
        }
    }

    pub fn file(self, path: &str) -> Option<PathBuf> {
        match self.path_format {
            PathFormat::Path => Some(path.into()),
            PathFormat::Uri => Url::parse(path).ok()?.to_file_path().ok(),
        }
    }
}
