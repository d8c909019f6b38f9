//! What can be told of a rule from its schema alone. The crate has no type checker.
//!
//! This finds the usual mistakes, and only sure ones: whatever it does not know has any type.

use cel::{
    IdedExpr,
    common::ast::{CallExpr, ComprehensionExpr, EntryExpr, Expr, LiteralValue, operators as op},
};
use serde_json::Value;

use super::text;
use crate::schema::{
    finding::Finding,
    node::{self, Type},
};

/// The names that are not variables: types, and what stands before the dot in `sets.contains(a, b)`.
const GLOBAL_NAMES: &[&str] = &[
    "base64",
    "bool",
    "bytes",
    "cel",
    "double",
    "dyn",
    "format",
    "google",
    "int",
    "ip",
    "jsonpatch",
    "list",
    "lists",
    "map",
    "math",
    "net",
    "null_type",
    "optional",
    "optional_type",
    "sets",
    "string",
    "strings",
    "type",
    "uint",
];

/// Text of these formats is a time or bytes to the API server's CEL.
const TYPED_FORMATS: &[&str] = &["date-time", "date", "duration", "byte"];

/// The functions whose result can be many times the size of their arguments.
const GROWING: &[&str] = &["replace", "join", "format", "split"];

#[derive(Default)]
pub(super) struct Inspection {
    /// The first reason for which the API server would not compile the rule.
    pub mistake: Option<Finding>,
    /// Why the crate's verdict could differ from the API server's.
    pub doubt: Option<&'static str>,
    /// The most loops that are inside or feed one another. Work can grow with this power of a size.
    pub loops: u32,
    pub longest_literal: usize,
}

pub(super) fn inspect(expression: &IdedExpr, schema: &Value) -> Inspection {
    let mut inspector = Inspector {
        variables: vec![("self", Shape::of(schema)), ("oldSelf", Shape::of(schema))],
        loops: 0,
        found: Inspection::default(),
    };
    let result = inspector.shape(expression);
    inspector.expect(result, Type::Boolean, "the rule");
    inspector.found
}

#[derive(Clone, Copy)]
struct Shape<'a> {
    kind: Type,
    /// Null unless the value comes straight from the object.
    schema: &'a Value,
    /// It holds a list whose order the API server ignores.
    is_unordered: bool,
}

impl<'a> Shape<'a> {
    const ANY: Self = Self::plain(Type::Any);

    const fn plain(kind: Type) -> Self {
        Self {
            kind,
            schema: &Value::Null,
            is_unordered: false,
        }
    }

    fn of(schema: &'a Value) -> Self {
        let is_dynamic = Type::of(schema) == Type::IntOrString || has_typed_format(schema);
        Self {
            kind: if is_dynamic { Type::Any } else { Type::of(schema) },
            schema,
            is_unordered: holds_unordered_list(schema),
        }
    }

    /// An item of this list, or a value of this map.
    fn element(self) -> Self {
        Self::of(node::map_values(self.schema).unwrap_or(&self.schema["items"]))
    }

    fn is_number(self) -> bool {
        matches!(self.kind, Type::Integer | Type::Number)
    }
}

fn has_typed_format(schema: &Value) -> bool {
    TYPED_FORMATS.iter().any(|format| schema["format"] == *format)
}

fn holds_unordered_list(schema: &Value) -> bool {
    matches!(schema[node::LIST_TYPE].as_str(), Some("set" | "map")) || node::inner(schema).any(holds_unordered_list)
}

struct Inspector<'a> {
    /// Innermost last.
    variables: Vec<(&'a str, Shape<'a>)>,
    loops: u32,
    found: Inspection,
}

impl<'a> Inspector<'a> {
    fn shape(&mut self, expression: &'a IdedExpr) -> Shape<'a> {
        let shape = match &expression.expr {
            Expr::Literal(literal) => self.literal(literal),
            Expr::Ident(name) => self.variable(name),
            Expr::Select(select) => {
                let holder = self.shape(&select.operand);
                let field = self.field(holder, &select.field);
                if select.test {
                    Shape::plain(Type::Boolean)
                } else {
                    field
                }
            }
            Expr::Call(call) if GROWING.contains(&call.func_name.as_str()) => self.in_loop(|this| this.call(call)),
            Expr::Call(call) => self.call(call),
            Expr::Comprehension(comprehension) => self.in_loop(|this| this.comprehension(comprehension)),
            Expr::List(list) => {
                self.note_literal(list.elements.len());
                let items: Vec<Shape<'a>> = list.elements.iter().map(|item| self.shape(item)).collect();
                let mut kinds = items.iter().map(|item| item.kind).filter(|kind| *kind != Type::Any);
                if kinds.next().is_some_and(|first| kinds.any(|kind| kind != first)) {
                    let finding = Finding::unplaced("the rule has a list with items of several types");
                    self.fail(finding.help("give them one type, or wrap each in `dyn()`"));
                }
                made_of(Type::List, &items)
            }
            Expr::Map(map) => {
                self.note_literal(map.entries.len());
                let mut parts = Vec::new();
                for entry in &map.entries {
                    if let EntryExpr::MapEntry(entry) = &entry.expr {
                        parts.extend([self.shape(&entry.key), self.shape(&entry.value)]);
                    }
                }
                made_of(Type::Object, &parts)
            }
            Expr::Struct(_) | Expr::Unspecified => {
                self.found.doubt = Some("it builds a typed object");
                Shape::ANY
            }
        };
        if has_typed_format(shape.schema) {
            self.found.doubt = Some("only a cluster knows times, durations and bytes");
        }
        shape
    }

    fn literal(&mut self, literal: &LiteralValue) -> Shape<'a> {
        Shape::plain(match literal {
            LiteralValue::Boolean(_) => Type::Boolean,
            LiteralValue::Int(_) => Type::Integer,
            LiteralValue::Double(_) => Type::Number,
            LiteralValue::String(text) => {
                self.note_literal(text.len());
                Type::String
            }
            LiteralValue::Null => {
                self.found.doubt = Some("only a cluster knows what may be compared with null; use `has()`");
                Type::Any
            }
            LiteralValue::Bytes(_) | LiteralValue::UInt(_) => Type::Any,
        })
    }

    fn lookup(&self, name: &str) -> Option<Shape<'a>> {
        let variable = self.variables.iter().rfind(|(known, _)| *known == name);
        variable.map(|(_, shape)| *shape)
    }

    fn variable(&mut self, name: &str) -> Shape<'a> {
        if let Some(shape) = self.lookup(name) {
            return shape;
        }
        if !GLOBAL_NAMES.contains(&name) {
            let help = "a rule calls its own field `self`, as in `self.replicas`, and puts text in quotes";
            self.fail(Finding::unplaced(format!("unknown name `{name}` in the rule")).help(help));
        }
        Shape::ANY
    }

    fn field(&mut self, holder: Shape<'a>, word: &str) -> Shape<'a> {
        if let Some((_, field)) = text::field_named(holder.schema, word) {
            return Shape::of(field);
        }
        if node::map_values(holder.schema).is_some() {
            return holder.element();
        }
        match holder.kind {
            Type::Any => {}
            Type::Object if holder.schema.is_null() => {}
            Type::Object => {
                let names = node::properties(holder.schema).filter_map(|(name, _)| text::identifier(name));
                let names: Vec<String> = names.collect();
                let names: Vec<&str> = names.iter().map(String::as_str).collect();
                let finding = Finding::unplaced(format!("the rule reads `{word}`, and there is no such field"));
                let finding = finding.help("a rule sees only the fields that the schema names");
                self.fail(finding.choose_from(word, &names));
            }
            kind => {
                let finding = Finding::unplaced(format!("the rule reads `{word}` of {}", kind.noun()));
                self.fail(finding.help("only a map has fields; a function needs brackets, as in `self.size()`"));
            }
        }
        Shape::ANY
    }

    fn comprehension(&mut self, comprehension: &'a ComprehensionExpr) -> Shape<'a> {
        let range = self.shape(&comprehension.iter_range);
        let item = match range.kind {
            Type::List => range.element(),
            // The keys.
            Type::Object | Type::Any => Shape::ANY,
            kind => {
                let finding = Finding::unplaced(format!("the rule loops over {}", kind.noun()));
                self.fail(finding.help("`all`, `exists`, `map` and `filter` are for lists and maps"));
                Shape::ANY
            }
        };
        let start = self.shape(&comprehension.accu_init);
        let outer = self.variables.len();
        self.variables.push((&comprehension.accu_var, start));
        self.variables.push((&comprehension.iter_var, item));
        self.shape(&comprehension.loop_step);
        let result = self.shape(&comprehension.result);
        self.variables.truncate(outer);
        result
    }

    fn call(&mut self, call: &'a CallExpr) -> Shape<'a> {
        let outer = self.variables.len();
        let mut operands: Vec<Shape<'a>> = call.target.iter().map(|target| self.shape(target)).collect();
        for (index, argument) in call.args.iter().enumerate() {
            // A macro that the crate lacks, such as `all(key, value, test)`, starts with the names that it binds.
            if let Expr::Ident(name) = &argument.expr
                && call.target.is_some()
                && index + 1 < call.args.len()
                && self.lookup(name).is_none()
            {
                self.variables.push((name, Shape::ANY));
            }
            operands.push(self.shape(argument));
        }
        self.variables.truncate(outer);
        if call.func_name == op::OPT_SELECT
            && let [_, name] = &call.args[..]
            && let Expr::Literal(LiteralValue::String(name)) = &name.expr
            && let Some(holder) = operands.first()
        {
            return Shape {
                kind: Type::Any,
                ..self.field(*holder, name)
            };
        }
        self.result(&call.func_name, &operands)
    }

    fn result(&mut self, function: &str, operands: &[Shape<'a>]) -> Shape<'a> {
        let symbol = format!("`{}`", function.trim_matches('_'));
        let kind = match (function, operands) {
            (op::LOGICAL_AND | op::LOGICAL_OR | op::LOGICAL_NOT, _) => {
                for operand in operands {
                    self.expect(*operand, Type::Boolean, &format!("what {symbol} is given"));
                }
                Type::Boolean
            }
            (op::CONDITIONAL, [test, then, otherwise]) => {
                self.expect(*test, Type::Boolean, "the test before `?`");
                if then.kind == otherwise.kind {
                    then.kind
                } else {
                    Type::Any
                }
            }
            (op::EQUALS | op::NOT_EQUALS, [left, right]) => {
                self.expect_alike(*left, *right, &symbol);
                if left.is_unordered || right.is_unordered {
                    self.found.doubt = Some("only a cluster compares lists without their order");
                }
                Type::Boolean
            }
            (op::LESS | op::LESS_EQUALS | op::GREATER | op::GREATER_EQUALS, [left, right]) => {
                if !(left.is_number() && right.is_number()) {
                    self.expect_alike(*left, *right, &symbol);
                }
                Type::Boolean
            }
            (op::ADD | op::SUBSTRACT | op::MULTIPLY | op::DIVIDE | op::MODULO, [left, right]) => {
                self.expect_alike(*left, *right, &symbol);
                if left.kind == right.kind { left.kind } else { Type::Any }
            }
            (op::INDEX, [holder, _]) => return holder.element(),
            ("startsWith" | "endsWith" | "matches", _) => {
                for operand in operands {
                    self.expect(*operand, Type::String, &format!("what {symbol} is given"));
                }
                Type::Boolean
            }
            ("reverse", _) => {
                self.found.doubt = Some("only a cluster knows `reverse`");
                Type::Any
            }
            ("string", [value]) if value.kind == Type::Number => {
                self.found.doubt = Some("only a cluster knows how it spells a number");
                Type::String
            }
            (op::IN, _) => Type::Boolean,
            ("size", _) => Type::Integer,
            _ => Type::Any,
        };
        made_of(kind, operands)
    }

    fn expect(&mut self, shape: Shape<'a>, wanted: Type, what: &str) {
        if shape.kind != wanted && shape.kind != Type::Any {
            let message = format!("{what} must be {}, and is {}", wanted.noun(), shape.kind.noun());
            self.fail(Finding::unplaced(message).help("CEL converts nothing by itself: compare it, or convert it"));
        }
    }

    fn expect_alike(&mut self, left: Shape<'a>, right: Shape<'a>, symbol: &str) {
        if left.kind != right.kind && left.kind != Type::Any && right.kind != Type::Any {
            let message = format!(
                "the rule uses {symbol} on {} and {}",
                left.kind.noun(),
                right.kind.noun()
            );
            self.fail(Finding::unplaced(message).help("convert one with `int()`, `double()` or `string()`"));
        }
    }

    fn in_loop(&mut self, inspect: impl FnOnce(&mut Self) -> Shape<'a>) -> Shape<'a> {
        self.loops += 1;
        self.found.loops = self.found.loops.max(self.loops);
        let shape = inspect(self);
        self.loops -= 1;
        shape
    }

    fn note_literal(&mut self, length: usize) {
        self.found.longest_literal = self.found.longest_literal.max(length);
    }

    fn fail(&mut self, finding: Finding) {
        self.found.mistake.get_or_insert(finding);
    }
}

fn made_of<'a>(kind: Type, parts: &[Shape<'a>]) -> Shape<'a> {
    let can_hold_lists = matches!(kind, Type::List | Type::Object | Type::Any);
    Shape {
        is_unordered: can_hold_lists && parts.iter().any(|part| part.is_unordered),
        ..Shape::plain(kind)
    }
}
