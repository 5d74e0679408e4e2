//! The standard requests about documents. None of them starts a compiler unless the user asked for one.

use std::collections::HashMap;
use std::path::Path;

use lsp_types::{
    DidChangeTextDocumentParams, DidOpenTextDocumentParams, PublishDiagnosticsParams, Range, TextDocumentIdentifier,
    TextDocumentPositionParams, Url,
};
use offsight_session::Session;
use serde::Deserialize;
use serde_json::{Value, json};

use super::client::Client;
use super::fault::{Fault, Reply, parse};
use super::text::Text;
use super::watch::{self, Watch};
use super::{Server, source};

pub const COMMANDS: [&str; 2] = ["offsight.select", "offsight.compile"];

#[derive(Default)]
pub struct Editor {
    documents: HashMap<Url, Document>,
    pub refreshes_hints: bool,
    /// The version of the targets that the client's inlay hints show.
    hinted_at: Option<u64>,
}

struct Document {
    text: Text,
    version: i32,
    watch: Option<Watch>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Named {
    text_document: TextDocumentIdentifier,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Part {
    text_document: TextDocumentIdentifier,
    range: Range,
}

#[derive(Deserialize)]
pub struct Invocation {
    command: String,
    arguments: [Value; 1],
}

#[derive(Deserialize)]
struct ToCompile {
    uri: Url,
    expression: String,
}

impl Editor {
    pub fn has_documents(&self) -> bool {
        !self.documents.is_empty()
    }

    /// The editor's own URI for a file that it has open. Editors differ in which characters they escape, and may have
    /// come to the file through a link.
    fn as_opened(&self, uri: &Url) -> Url {
        let file = |uri: &Url| uri.to_file_path().ok().map(|path| path.canonicalize().unwrap_or(path));
        if self.documents.contains_key(uri) {
            return uri.clone();
        }
        let wanted = file(uri);
        let same = self.documents.keys().filter(|open| wanted.is_some() && file(open) == wanted);
        same.min().unwrap_or(uri).clone()
    }

    /// What the editor shows, or else what is on disk.
    pub fn text(&self, uri: &Url) -> Option<Text> {
        match self.documents.get(&self.as_opened(uri)) {
            Some(document) => Some(Text::new(document.text.content().to_string())),
            None => Text::read(&uri.to_file_path().ok()?),
        }
    }

    fn watch(&self, uri: &Url) -> Option<(&Watch, &Text)> {
        self.documents.get(uri).and_then(|document| Some((document.watch.as_ref()?, &document.text)))
    }
}

fn publish(client: &Client, uri: &Url, diagnostics: Vec<lsp_types::Diagnostic>, version: Option<i32>) {
    let params = PublishDiagnosticsParams::new(uri.clone(), diagnostics, version);
    client.notify("textDocument/publishDiagnostics", json!(params));
}

pub fn opened(
    server: &mut Server,
    DidOpenTextDocumentParams { text_document: it }: DidOpenTextDocumentParams,
) -> Reply {
    let watch = (it.language_id == "offsight" || it.uri.path().ends_with(".watch")).then(Watch::default);
    server.editor.documents.insert(it.uri, Document { text: Text::new(it.text), version: it.version, watch });
    Ok(Value::Null)
}

pub fn changed(server: &mut Server, params: DidChangeTextDocumentParams) -> Reply {
    let document = server.editor.documents.get_mut(&params.text_document.uri);
    let document = document.ok_or_else(|| Fault::invalid_params("the document is not open"))?;
    params.content_changes.iter().for_each(|change| document.text.edit(change.range, &change.text));
    document.version = params.text_document.version;
    document.watch.iter_mut().for_each(|watch| watch.evaluated_at = None);
    Ok(Value::Null)
}

pub fn closed(server: &mut Server, Named { text_document }: Named) -> Reply {
    if server.editor.documents.remove(&text_document.uri).is_some_and(|document| document.watch.is_some()) {
        publish(&server.client, &text_document.uri, Vec::new(), None);
    }
    Ok(Value::Null)
}

/// Brings the watches and the inlay hints up to date with the edits, the target and its selected place.
pub fn refresh(Server { editor, targets, client, .. }: &mut Server) -> Result<(), Fault> {
    let version = targets.version();
    for (uri, Document { text, version: edition, watch }) in &mut editor.documents {
        let Some(watch) = watch.as_mut().filter(|watch| watch.evaluated_at != Some(version)) else { continue };
        let may_compile = targets.may_compile();
        watch.evaluated_at = Some(version);
        watch.evaluate(text, targets.for_editor(), may_compile);
        client.proceed().inspect_err(|_| watch.evaluated_at = None)?;
        publish(client, uri, watch.diagnostics(text), Some(*edition));
    }
    if editor.hinted_at.take_if(|hinted| *hinted != version).is_some() && editor.refreshes_hints {
        client.prompt("workspace/inlayHint/refresh", Value::Null);
    }
    Ok(())
}

/// Does some work with a source file, if it is as it was when the target was opened.
fn in_source<T: Default>(
    server: &mut Server,
    uri: &Url,
    work: impl FnOnce(&Path, &Text, &mut Session, &Client) -> Result<T, Fault>,
) -> Result<T, Fault> {
    let (Ok(path), Some(text)) = (uri.to_file_path(), server.editor.text(uri)) else { return Ok(T::default()) };
    let is_unedited = server.targets.is_unedited(&path, &text);
    let Some(session) = server.targets.for_editor().filter(|_| is_unedited) else { return Ok(T::default()) };
    let home = session.place();
    let found = work(&path, &text, session, &server.client);
    session.go_to(&home)?;
    server.client.proceed().and(found)
}

pub fn hover(
    server: &mut Server,
    TextDocumentPositionParams { text_document, position }: TextDocumentPositionParams,
) -> Reply {
    refresh(server)?;
    Ok(json!(match server.editor.watch(&text_document.uri) {
        Some((watch, text)) => server.targets.for_editor().and_then(|session| watch.hover(text, position, session)),
        None => in_source(server, &text_document.uri, |path, text, session, client| {
            source::hover(path, text, position, session, client)
        })?,
    }))
}

pub fn hints(server: &mut Server, Part { text_document, range }: Part) -> Reply {
    refresh(server)?;
    server.editor.hinted_at = Some(server.targets.version());
    Ok(json!(match server.editor.watch(&text_document.uri) {
        Some((watch, text)) => watch.hints(text, range),
        None => in_source(server, &text_document.uri, |path, text, session, client| {
            source::hints(path, text, range, session, client)
        })?,
    }))
}

pub fn complete(server: &mut Server, params: TextDocumentPositionParams) -> Reply {
    let watch = server.editor.watch(&params.text_document.uri).zip(server.targets.for_editor());
    Ok(json!(watch.map(|((_, text), session)| watch::complete(text, params.position, session))))
}

pub fn actions(server: &mut Server, Part { text_document: TextDocumentIdentifier { uri }, range }: Part) -> Reply {
    refresh(server)?;
    let Some((watch, text)) = server.editor.watch(&uri) else {
        let action = in_source(server, &uri, |path, text, session, client| {
            source::frame_action(path, text, range.start, session, client)
        });
        return Ok(json!(action?.as_slice()));
    };
    let may_compile = server.targets.may_compile();
    let Some(session) = server.targets.for_editor() else { return Ok(json!([])) };
    let read = |file: &Url| Some((server.editor.as_opened(file), server.editor.text(file)?));
    Ok(json!(watch.actions((&uri, text), range, session, may_compile, read)))
}

pub fn execute(server: &mut Server, Invocation { command, arguments: [argument] }: Invocation) -> Reply {
    match command.as_str() {
        "offsight.select" => super::stacks::select(server, parse(argument)?),
        "offsight.compile" => {
            let ToCompile { uri, expression } = parse(argument)?;
            let watch = server.editor.documents.get_mut(&uri).and_then(|document| document.watch.as_mut());
            let watch = watch.ok_or_else(|| Fault::invalid_params("`uri` must name an open watch document"))?;
            watch.to_compile.insert(expression);
            (watch.evaluated_at, server.editor.hinted_at) = (None, Some(u64::MAX));
            let refreshed = refresh(server);
            // The compiled code stays with the target. Another place or another build must be asked for again.
            let watches = server.editor.documents.values_mut().filter_map(|document| document.watch.as_mut());
            watches.for_each(|watch| watch.to_compile.clear());
            refreshed.map(|()| Value::Null)
        }
        _ => Err(Fault::invalid_params(format!("the commands are {}", COMMANDS.join(" and ")))),
    }
}
