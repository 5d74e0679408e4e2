//! The function that the program stops in, and the files around it.

use super::text::{File, STOP, Text};
use super::writer::{Level, Role, Writer};
use crate::random::Random;

/// How many expressions the program itself has at its stop, and in its other unit.
const USES: [usize; 2] = [22, 14];

/// A program, and expressions that it does not have. Some of both may be ill-formed.
pub fn write(random: Random, questions: usize) -> (Text, Vec<String>) {
    let mut writer = Writer::new(random);
    writer.part("#pragma once");
    writer.part("inline int *volatile nowhere; inline long sink; inline int cell = 9;");
    writer.variable();
    writer.class();
    writer.namespace(0);
    writer.class_template();
    writer.namespace_items(10, 0);
    let shared = (writer.declared.clone(), writer.in_unit.clone());

    let is_in_header = writer.random.percent(30);
    writer.file = File::App;
    writer.part("#include \"shared.h\"");
    writer.namespace_items(5, 0);
    if is_in_header {
        writer.part("#include \"inner.h\"");
        writer.file = File::Inner;
    }
    let mut asked = Questions { wanted: questions, texts: Vec::new() };
    let depth = writer.random.below(3);
    writer.around_the_stop(depth, &mut asked);
    writer.file = File::App;
    writer.namespace_items(4, 0);

    writer.file = File::Other;
    writer.declared = shared.0;
    writer.in_first_unit = std::mem::replace(&mut writer.in_unit, shared.1);
    writer.part("#include \"shared.h\"");
    writer.namespace_items(8, 0);
    writer.part("extern \"C\" void enter();");
    writer.group("int main() {", "}", |own| {
        own.uses(USES[1]);
        own.part("enter();");
        own.text.pin();
    });
    (writer.text, asked.texts)
}

struct Questions {
    wanted: usize,
    texts: Vec<String>,
}

impl Writer {
    fn uses(&mut self, count: usize) -> Vec<String> {
        let texts = self.expressions(count, &[]);
        for text in &texts {
            self.text.begin();
            self.part(format!("{{ sink += (long)({text}); }}"));
            self.text.end();
        }
        texts
    }

    fn around_the_stop(&mut self, depth: usize, asked: &mut Questions) {
        if depth == 0 {
            let mut call = String::new();
            if self.random.percent(20) {
                let is_inline = self.random.percent(50);
                self.transparent_namespace(is_inline, |own| {
                    own.namespace_items(2, 2);
                    call = own.stopped_function(asked);
                });
            } else {
                call = self.stopped_function(asked);
            }
            self.namespace_items(2, 2);
            self.part(format!("extern \"C\" void enter() {{ {call}; }}"));
            return self.text.pin();
        }
        let name = self.namespace_name();
        self.declare(Role::Namespace, name);
        self.group(format!("namespace {name} {{"), "}", |own| {
            own.inside(Level::Namespace, name, |own| {
                own.namespace_items(4, 1);
                own.around_the_stop(depth - 1, asked);
            });
        });
    }

    /// Gives the call that reaches the stop.
    fn stopped_function(&mut self, asked: &mut Questions) -> String {
        let (is_member, is_in_template) = (self.random.percent(55), self.random.percent(45));
        let (has_pack, is_outside) = (self.random.percent(20), self.random.percent(35));
        let (parameter, argument) = (self.one(Role::Value.names()), self.one(&["int", "int", "long", "int *"]));
        let (pack, elements) = match has_pack {
            true => (", Rest... rest", self.one(&[", 1, 2L, 'c'", ", 6u", ", 1.5, 8", ""])),
            false => ("", ""),
        };
        let (signature, arguments) = (format!("run(int {parameter}{pack})"), format!("({}{elements})", self.number()));
        let body = |own: &mut Self, head: String, has_this: bool, asked: &mut Questions| {
            own.group(format!("{head} {{"), "}", |own| {
                own.inside(Level::Block, "", |own| {
                    own.take(parameter);
                    own.declare(Role::Value, parameter);
                    if has_pack {
                        own.declare(Role::Pack, "rest");
                    }
                    if has_this {
                        own.declare(Role::Object, "(*this)").of = own.scope.path.trim_end_matches(':').into();
                    }
                    let depth = own.random.below(4);
                    own.statements(depth, has_this, asked);
                });
            });
        };
        self.scope.has_t = is_in_template;
        let call = if is_member {
            let header = if is_in_template { "template <class T> " } else { "" };
            let (own_header, path) = (
                if has_pack { "template <class... Rest> " } else { "" },
                if is_in_template { self.one(&["Host<T>", "Host<T>", "Host<T *>"]) } else { "Host" },
            );
            let (specifier, qualifier) = *self.random.pick(&[("", ""), ("", ""), ("", " const"), ("static ", "")]);
            let head = format!("{own_header}{specifier}void {signature}{qualifier}");
            let is_partial = path.contains('*');
            if is_partial {
                self.part("template <class Other> struct Host;");
            }
            self.class_with(
                format!("{header}struct {}", if is_partial { path } else { "Host" }),
                "Host",
                path,
                80,
                |own| {
                    if is_outside {
                        own.part(format!("{head};"))
                    } else {
                        body(own, head, specifier.is_empty(), asked)
                    }
                    own.text.pin();
                    own.members("Host", &[], 2);
                },
            );
            if is_outside {
                self.scope.has_t = false;
                self.namespace_items(2, 2);
                self.scope.has_t = is_in_template;
                let head = format!("{header}{own_header}void {path}::{signature}{qualifier}");
                self.inside(Level::Class, path, |own| body(own, head, specifier.is_empty(), asked));
            }
            format!("{}().run{arguments}", path.replace("<T", &format!("<{argument}")))
        } else {
            let (header, explicit) = match (is_in_template, has_pack) {
                (true, true) => ("template <class T, class... Rest> ", format!("<{argument}>")),
                (true, false) => ("template <class T> ", format!("<{argument}>")),
                (false, true) => ("template <class... Rest> ", String::new()),
                (false, false) => (self.one(&["", "static ", "inline "]), String::new()),
            };
            if is_outside {
                let name = self.namespace_name();
                self.scope.has_t = false;
                self.group(format!("namespace {name} {{"), "}", |own| {
                    own.inside(Level::Namespace, name, |own| own.namespace_items(4, 2));
                    own.part(format!("{header}void {signature};"));
                    own.text.pin();
                });
                self.scope.has_t = is_in_template;
                let head = format!("{}void {name}::{signature}", header.replace("static ", ""));
                self.inside(Level::Namespace, name, |own| body(own, head, false, asked));
                format!("{name}::run{explicit}{arguments}")
            } else {
                body(self, format!("{header}void {signature}"), false, asked);
                format!("run{explicit}{arguments}")
            }
        };
        self.scope.has_t = false;
        call
    }

    fn local(&mut self) -> Option<()> {
        let (name, ty, number) = (self.fresh(Role::Value)?, self.integer_type(), self.number());
        let line = match self.random.below(14) {
            0 | 1 => format!("static {ty} {name} = {number};"),
            2 | 3 => format!("{}constexpr {ty} {name} = {};", self.maybe(30, "static "), self.initialiser(name)),
            4 => format!("const {ty} {name} = {};", self.initialiser(name)),
            5 => format!("int &{name} = cell;"),
            6 => format!("union {{ {ty} {name}; }}; {name} = {number};"),
            7 => format!("int array{number}[] = {{{number}}}; auto [{name}] = array{number};"),
            _ => format!("{ty} {name} = {number};"),
        };
        self.line(line);
        self.declare(Role::Value, name);
        Some(())
    }

    /// Declares a namespace's variable or function again, so that it hides the others of its name.
    fn block_declaration(&mut self) -> Option<()> {
        let (here, definitions) = (self.scope.path.clone(), self.redeclarable.clone());
        let own: Vec<_> =
            definitions.iter().filter(|(path, ..)| *path == here.split("Host").next().unwrap_or_default()).collect();
        let (_, name, declaration) = own.get(self.random.below(own.len()))?;
        self.take(name).then(|| self.line(declaration))
    }

    fn block_items(&mut self, count: usize) {
        for _ in 0..count {
            _ = match self.random.below(100) {
                0..28 => self.local(),
                28..48 => self.object(),
                48..68 => self.using(),
                68..74 => self.enumeration(),
                74..80 => self.alias(),
                80..84 => self.class(),
                88..91 => self.block_declaration(),
                84..88 => self.macro_of_its_own(),
                _ => {
                    self.block(|own| _ = own.local());
                    None
                }
            };
        }
    }

    /// A block that runs once, and may have a variable in its head.
    fn block(&mut self, body: impl FnOnce(&mut Self)) {
        let (name, number) = (self.one(Role::Value.names()), self.number());
        let (head, tail) = match self.random.below(9) {
            0 => (format!("if (long {name} = {number}) {{"), "}"),
            1 => (format!("if (int {name} = {number}; !{name}) {{}} else {{"), "}"),
            2 => (format!("for (int {name} = {number};;) {{"), "break; }"),
            3 => (format!("switch (int {name} = {number}) {{ default: {{"), "} }"),
            4 => (format!("try {{ throw {number}; }} catch (int {name}) {{"), "}"),
            5 => (format!("for (int all[] = {{{number}}}; int {name} : all) {{"), "}"),
            _ => ("{".into(), "}"),
        };
        let has_variable = head != "{";
        self.group(head, tail, |own| {
            own.inside(Level::Block, "", |own| {
                if has_variable {
                    own.take(name);
                    own.declare(Role::Value, name);
                }
                body(own);
            });
        });
    }

    /// It names its captures, so that an expression which compiles in it needs no more of them.
    fn lambda(&mut self, has_this: bool, body: impl FnOnce(&mut Self)) {
        let names = Role::Value.names();
        let first = self.random.below(names.len() - 1);
        let (capture, parameter) = (names[first], names[first + 1]);
        let (this, ty) = (if has_this { ", this" } else { "" }, self.one(&["int", "auto"]));
        let head = format!("[{capture} = {}{this}]({ty} {parameter}){} {{", self.number(), self.maybe(30, " mutable"));
        let tail = format!("}}({});", self.number());
        self.group(head, &tail, |own| {
            own.inside(Level::Block, "", |own| {
                for name in [capture, parameter] {
                    own.take(name);
                    own.declare(Role::Value, name);
                }
                own.line(format!("sink += {capture}{};", if has_this { " + this->tag" } else { "" }));
                body(own);
            });
        });
    }

    fn statements(&mut self, depth: usize, has_this: bool, asked: &mut Questions) {
        let count = self.random.within(1..=3);
        self.block_items(count);
        if depth == 0 {
            let used = self.uses(USES[0]);
            // Plain locals take a quicker way, but only until the source has been read.
            let local = self.choose(|own| own.role == Role::Value && own.is_local).map(|own| own.name);
            asked.texts = local.into_iter().filter(|name| !used.contains(name)).collect();
            let others = self.expressions(asked.wanted, &[used, asked.texts.clone()].concat());
            asked.texts.extend(others);
            let stop = |own: &mut Self| {
                own.part(STOP);
                own.text.pin();
            };
            match self.random.below(10) {
                0 | 1 => self.hiding_macro(stop),
                2 => {
                    self.hiding_macro(|_| {});
                    stop(self);
                    self.hiding_macro(|_| {});
                }
                _ => stop(self),
            }
        } else if self.random.percent(8) {
            self.group("{", "Local().go(); }", |own| {
                own.class_with("struct Local".into(), "Local", "Local", 50, |own| {
                    own.group("void go() {", "}", |own| {
                        own.inside(Level::Block, "", |own| own.statements(depth - 1, true, asked));
                    });
                });
            });
        } else if self.random.percent(20) {
            self.lambda(has_this, |own| own.statements(depth - 1, has_this, asked));
        } else {
            self.block(|own| own.statements(depth - 1, has_this, asked));
        }
        self.block_items(1);
    }
}
