//! What a template uses, found by walking its syntax tree.

use std::{collections::HashMap, ops::Range};

use minijinja::machinery::{
    Span,
    ast::{BinOpKind, Call, CallArg, Expr, Filter, Macro, Stmt},
};

/// A name from outside the template, with the fixed fields read from it: `spec.tls.selfSigned`.
#[derive(Debug, Clone)]
pub struct Reference {
    pub path: Vec<String>,
    pub range: Range<usize>,
}

impl Reference {
    /// The name that it starts at.
    pub fn name(&self) -> &str {
        self.step(0).unwrap_or_default()
    }

    pub fn step(&self, at: usize) -> Option<&str> {
        self.path.get(at).map(String::as_str)
    }
}

/// Another template that this one renders, includes or imports.
#[derive(Debug, Clone)]
pub struct Dependency {
    pub name: String,
    /// The names that it is given.
    pub arguments: Vec<String>,
    pub link: Link,
    pub range: Range<usize>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Link {
    /// By `render` or `import`.
    Call,
    /// By `include` or `extends`: its text is spliced in, which only a text template's may be.
    Splice,
}

/// A use of a filter that may not do what its author expects.
#[derive(Debug)]
pub enum Suspect {
    /// `bool`, of what is surely text.
    BoolOfText,
    /// `bool`, of the field at this path.
    BoolOfField(Vec<String>),
    /// `regex_replace`, with this literal replacement.
    Replacement(String),
    /// `to_yaml | indent`, with its width if that is a literal.
    IndentedYaml(Option<usize>),
}

#[derive(Debug, Default)]
pub struct Usage {
    pub suspects: Vec<(Suspect, Range<usize>)>,
    pub references: Vec<Reference>,
    pub dependencies: Vec<Dependency>,
    pub filters: Vec<(String, Range<usize>)>,
    pub tests: Vec<(String, Range<usize>)>,
    /// The literal arguments of `jsonpath`.
    pub json_paths: Vec<(String, Range<usize>)>,
    /// The arguments of each call of `served`; `None` for one that is no literal string.
    pub served_calls: Vec<(Vec<Option<String>>, Range<usize>)>,
    /// The same for `file`.
    pub file_calls: Vec<(Vec<Option<String>>, Range<usize>)>,
    /// Each `a ~ b`, inner ones first.
    pub concatenations: Vec<Range<usize>>,
    /// Bodies of macros and `set` blocks, whose output is a string.
    pub captures: Vec<Range<usize>>,
    /// Tags whose output cannot be typed.
    pub text_only_tags: Vec<(&'static str, Range<usize>)>,
    /// Templates named by anything but a literal.
    pub computed_names: Vec<Range<usize>>,
}

impl Usage {
    pub fn references_in(&self, range: &Range<usize>) -> impl Iterator<Item = &Reference> {
        self.references.iter().filter(|used| range.contains(&used.range.start))
    }
}

pub fn bytes(span: Span) -> Range<usize> {
    span.start_offset as usize..span.end_offset as usize
}

pub fn analyse(template: &Stmt<'_>) -> Usage {
    let mut walker = Walker {
        usage: Usage::default(),
        locals: Locals::default(),
    };
    walker.statement(template);
    walker.usage
}

struct Walker<'a> {
    usage: Usage,
    locals: Locals<'a>,
}

/// The names that the template has bound where the walk stands.
#[derive(Default)]
struct Locals<'a> {
    /// Innermost last.
    stack: Vec<&'a str>,
    /// How often each is on the stack.
    counts: HashMap<&'a str, usize>,
}

impl<'a> Locals<'a> {
    fn push(&mut self, name: &'a str) {
        self.stack.push(name);
        *self.counts.entry(name).or_default() += 1;
    }

    fn truncate(&mut self, length: usize) {
        for name in self.stack.drain(length..) {
            self.counts.entry(name).and_modify(|count| *count -= 1);
        }
    }

    fn contains(&self, name: &str) -> bool {
        self.counts.get(name).is_some_and(|count| *count > 0)
    }
}

/// The text of a string literal, and where it stands.
fn placed_literal(expr: &Expr<'_>) -> Option<(String, Range<usize>)> {
    Some((literal(expr)?, bytes(expr.span())))
}

fn literal(expr: &Expr<'_>) -> Option<String> {
    expr.as_const()?.as_str().map(str::to_owned)
}

fn literals(args: &[CallArg<'_>]) -> Vec<Option<String>> {
    let text = |arg: &CallArg<'_>| match arg {
        CallArg::Pos(expr) => literal(expr),
        _ => None,
    };
    args.iter().map(text).collect()
}

fn positional<'e, 'a>(args: &'e [CallArg<'a>]) -> Option<&'e Expr<'a>> {
    match args.first()? {
        CallArg::Pos(expr) => Some(expr),
        _ => None,
    }
}

impl<'a> Walker<'a> {
    fn scoped(&mut self, names: &[&'a str], walk: impl FnOnce(&mut Self)) {
        let outer = self.locals.stack.len();
        for name in names {
            self.locals.push(name);
        }
        walk(self);
        self.locals.truncate(outer);
    }

    fn statements(&mut self, body: &[Stmt<'a>]) {
        for statement in body {
            self.statement(statement);
        }
    }

    fn text_only(&mut self, tag: &'static str, span: Span) {
        self.usage.text_only_tags.push((tag, bytes(span)));
    }

    fn statement(&mut self, statement: &Stmt<'a>) {
        match statement {
            Stmt::Template(template) => self.statements(&template.children),
            Stmt::EmitExpr(emit) => self.expr(&emit.expr),
            Stmt::EmitRaw(_) | Stmt::Continue(_) | Stmt::Break(_) => {}
            Stmt::ForLoop(node) => {
                if node.recursive {
                    self.text_only("recursive", node.span());
                }
                self.expr(&node.iter);
                self.scoped(&["loop"], |walker| {
                    walker.bind(&node.target);
                    walker.exprs(&node.filter_expr);
                    walker.statements(&node.body);
                });
                self.statements(&node.else_body);
            }
            Stmt::IfCond(node) => {
                self.expr(&node.expr);
                self.statements(&node.true_body);
                self.statements(&node.false_body);
            }
            Stmt::WithBlock(node) => self.scoped(&[], |walker| {
                for (target, value) in &node.assignments {
                    walker.expr(value);
                    walker.bind(target);
                }
                walker.statements(&node.body);
            }),
            Stmt::Set(node) => {
                self.expr(&node.expr);
                self.bind(&node.target);
            }
            Stmt::SetBlock(node) => {
                self.usage.captures.push(bytes(node.span()));
                self.statements(&node.body);
                self.exprs(&node.filter);
                self.bind(&node.target);
            }
            Stmt::Macro(node) => {
                self.usage.captures.push(bytes(node.span()));
                self.locals.push(node.name);
                self.macro_body(node);
            }
            Stmt::Do(node) => self.call(&node.call, node.span()),
            Stmt::Import(node) => {
                self.depend(&node.expr, Vec::new(), Link::Call);
                self.bind(&node.name);
            }
            Stmt::FromImport(node) => {
                self.depend(&node.expr, Vec::new(), Link::Call);
                for (name, alias) in &node.names {
                    self.bind(alias.as_ref().unwrap_or(name));
                }
            }
            Stmt::Include(node) => self.splice("include", &node.name, node.span()),
            Stmt::Extends(node) => self.splice("extends", &node.name, node.span()),
            Stmt::Block(node) => {
                self.text_only("block", node.span());
                self.scoped(&["super", "self"], |walker| walker.statements(&node.body));
            }
            Stmt::AutoEscape(node) => {
                self.text_only("autoescape", node.span());
                self.statements(&node.body);
            }
            Stmt::FilterBlock(node) => {
                self.text_only("filter", node.span());
                self.expr(&node.filter);
                self.statements(&node.body);
            }
            Stmt::CallBlock(node) => {
                self.text_only("call", node.span());
                self.call(&node.call, node.span());
                self.macro_body(&node.macro_decl);
            }
        }
    }

    fn macro_body(&mut self, node: &Macro<'a>) {
        self.scoped(&["caller"], |walker| {
            walker.exprs(&node.defaults);
            walker.bind_all(&node.args);
            walker.statements(&node.body);
        });
    }

    fn splice(&mut self, tag: &'static str, name: &Expr<'a>, span: Span) {
        self.text_only(tag, span);
        let locals = self.locals.stack.iter().map(|name| (*name).to_owned()).collect();
        self.depend(name, locals, Link::Splice);
    }

    fn depend(&mut self, name: &Expr<'a>, arguments: Vec<String>, link: Link) {
        let range = bytes(name.span());
        match literal(name) {
            Some(name) => self.usage.dependencies.push(Dependency {
                name,
                arguments,
                link,
                range,
            }),
            None => self.usage.computed_names.push(range),
        }
    }

    fn bind(&mut self, target: &Expr<'a>) {
        match target {
            Expr::Var(var) => self.locals.push(var.id),
            Expr::List(list) => self.bind_all(&list.items),
            Expr::Tuple(tuple) => self.bind_all(&tuple.items),
            other => self.expr(other),
        }
    }

    fn bind_all(&mut self, targets: &[Expr<'a>]) {
        for target in targets {
            self.bind(target);
        }
    }

    fn exprs<'e>(&mut self, exprs: impl IntoIterator<Item = &'e Expr<'a>>)
    where
        'a: 'e,
    {
        for expr in exprs {
            self.expr(expr);
        }
    }

    fn arguments(&mut self, args: &[CallArg<'a>]) {
        self.exprs(args.iter().map(|arg| match arg {
            CallArg::Pos(expr) | CallArg::Kwarg(_, expr) | CallArg::PosSplat(expr) | CallArg::KwargSplat(expr) => expr,
        }));
    }

    fn call(&mut self, call: &Call<'a>, span: Span) {
        match &call.expr {
            // The last step of `a.b.items()` is a method, not a field.
            Expr::GetAttr(method) => self.expr(&method.expr),
            callee => self.expr(callee),
        }
        self.arguments(&call.args);
        let function = match &call.expr {
            Expr::Var(var) if !self.locals.contains(var.id) => var.id,
            _ => return,
        };
        match function {
            "served" => self.usage.served_calls.push((literals(&call.args), bytes(span))),
            "file" => self.usage.file_calls.push((literals(&call.args), bytes(span))),
            "render" => {
                let named = call.args.iter().filter_map(|arg| match arg {
                    CallArg::Kwarg(name, _) => Some((*name).to_owned()),
                    _ => None,
                });
                match positional(&call.args) {
                    Some(name) => self.depend(name, named.collect(), Link::Call),
                    None => self.usage.computed_names.push(bytes(span)),
                }
            }
            _ => {}
        }
    }

    /// The dotted path that `expr` spells, if it starts at a name from outside.
    fn reference(&self, expr: &Expr<'a>) -> Option<Reference> {
        let (inner, field) = match expr {
            Expr::Var(var) if self.locals.contains(var.id) => return None,
            Expr::Var(var) => {
                return Some(Reference {
                    path: vec![var.id.to_owned()],
                    range: bytes(var.span()),
                });
            }
            Expr::GetAttr(get) => (&get.expr, get.name.to_owned()),
            Expr::GetItem(get) => (&get.expr, literal(&get.subscript_expr)?),
            _ => return None,
        };
        let mut reference = self.reference(inner)?;
        reference.path.push(field);
        reference.range.end = bytes(expr.span()).end;
        Some(reference)
    }

    fn suspect(&self, filter: &Filter<'a>) -> Option<Suspect> {
        match (filter.name, filter.expr.as_ref()?) {
            ("bool", input) => self.bool_of(input),
            ("regex_replace", _) => literal(positional(filter.args.get(1..)?)?).map(Suspect::Replacement),
            ("indent", Expr::Filter(input)) if input.name == "to_yaml" => {
                let width = match filter.args.as_slice() {
                    [] => Some(4),
                    [CallArg::Pos(width) | CallArg::Kwarg("width", width)] => {
                        width.as_const().and_then(|width| width.as_usize())
                    }
                    _ => None,
                };
                Some(Suspect::IndentedYaml(width))
            }
            _ => None,
        }
    }

    fn bool_of(&self, input: &Expr<'a>) -> Option<Suspect> {
        match input {
            Expr::Filter(filter) => match filter.name {
                "b64decode" | "b64dec" | "lower" | "upper" | "trim" | "string" => Some(Suspect::BoolOfText),
                "default" | "d" => {
                    let of_default = || {
                        self.bool_of(positional(&filter.args)?)
                            .filter(|it| matches!(it, Suspect::BoolOfText))
                    };
                    of_default().or_else(|| self.bool_of(filter.expr.as_ref()?))
                }
                _ => None,
            },
            Expr::Call(call) => match &call.expr {
                Expr::GetAttr(method) if method.name == "get" => {
                    let mut path = self.reference(&method.expr)?.path;
                    path.push(literal(positional(&call.args)?)?);
                    Some(Suspect::BoolOfField(path))
                }
                _ => None,
            },
            _ if literal(input).is_some() => Some(Suspect::BoolOfText),
            _ => Some(Suspect::BoolOfField(self.reference(input)?.path)),
        }
    }

    fn expr(&mut self, expr: &Expr<'a>) {
        if let Some(reference) = self.reference(expr) {
            self.usage.references.push(reference);
            return;
        }
        match expr {
            Expr::Var(_) | Expr::Const(_) => {}
            Expr::GetAttr(node) => self.expr(&node.expr),
            Expr::GetItem(node) => self.exprs([&node.expr, &node.subscript_expr]),
            Expr::Slice(node) => {
                self.expr(&node.expr);
                self.exprs([&node.start, &node.stop, &node.step].into_iter().flatten());
            }
            Expr::UnaryOp(node) => self.expr(&node.expr),
            Expr::BinOp(node) => {
                self.exprs([&node.left, &node.right]);
                if matches!(node.op, BinOpKind::Concat) {
                    self.usage.concatenations.push(bytes(node.span()));
                }
            }
            Expr::Compare(node) => self.exprs([&node.expr].into_iter().chain(node.ops.iter().map(|op| &op.expr))),
            Expr::IfExpr(node) => self.exprs([&node.test_expr, &node.true_expr].into_iter().chain(&node.false_expr)),
            Expr::Filter(node) => {
                self.usage.filters.push((node.name.to_owned(), bytes(node.span())));
                if let Some(suspect) = self.suspect(node) {
                    self.usage.suspects.push((suspect, bytes(node.span())));
                }
                let first = positional(&node.args).and_then(placed_literal);
                match node.name {
                    "jsonpath" => self.usage.json_paths.extend(first),
                    "map" => self.usage.filters.extend(first),
                    "select" | "reject" => self.usage.tests.extend(first),
                    "selectattr" | "rejectattr" => {
                        let second = node.args.get(1..).and_then(positional);
                        self.usage.tests.extend(second.and_then(placed_literal));
                    }
                    _ => {}
                }
                self.exprs(&node.expr);
                self.arguments(&node.args);
            }
            Expr::Test(node) => {
                self.usage.tests.push((node.name.to_owned(), bytes(node.span())));
                self.expr(&node.expr);
                self.arguments(&node.args);
            }
            Expr::Call(node) => self.call(node, node.span()),
            Expr::List(node) => self.exprs(&node.items),
            Expr::Tuple(node) => self.exprs(&node.items),
            Expr::Map(node) => self.exprs(node.keys.iter().chain(&node.values)),
        }
    }
}
