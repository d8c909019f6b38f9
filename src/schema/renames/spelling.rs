//! Rewrites CEL that names fields as templates see them into CEL over the object as it is stored.
//!
//! A renamed field's value is under its new name, under an old one, or in its default. The rule is written out once for
//! each case, as in `has(self.replicas) ? self.replicas > 0 : has(self.size) ? self.size > 0 : 1 > 0`. Choosing the
//! value inside the rule would be shorter, but the API server would then lose the bounds that it estimates cost from.

use std::collections::BTreeMap;

use serde_json::Value;

pub(super) use crate::schema::cel::Variable;
use crate::{
    object::json,
    schema::{
        cel::{self, Reference, Token},
        defaults::apply_defaults,
        finding::Finding,
        history::{History, Path, node_at, steps},
    },
};

const MOST_CASES: usize = 100;

/// Writes CEL for a rule that stands on the field at `anchor`.
pub(super) struct Speller<'a> {
    history: &'a History,
    anchor: &'a [String],
}

/// A field whose value need not be stored under its own name.
#[derive(Clone)]
struct Alias {
    field: Path,
    /// The first that is set wins. It starts with `field`.
    names: Vec<Path>,
    default: Option<Value>,
}

/// For each alias that a rule reads, the name that holds its value. `None` is for none of them.
type Case = BTreeMap<(Variable, Path), Option<Path>>;

impl<'a> Speller<'a> {
    pub(super) fn new(history: &'a History, anchor: &'a [String]) -> Self {
        Self { history, anchor }
    }

    /// `rule` was written for the field at `base`.
    pub(super) fn rewrite(&self, rule: &str, base: &[String]) -> Result<String, Finding> {
        let tokens = cel::tokens(rule);
        let mut aliases = BTreeMap::new();
        let mut is_affected = base != self.anchor;
        for token in &tokens {
            let Token::Reference(reference) = token else { continue };
            let (path, rest) = self.resolve(reference, base);
            let alias = self.alias_of(&path);
            is_affected |= alias.is_some() || self.holds_renamed(&path);
            if reference.is_presence_test && rest.is_empty() {
                continue;
            }
            if self.holds_renamed(&path) {
                let message = format!("the rule uses all of `{}`, which holds a renamed field", path.join("."));
                return Err(Finding::unplaced(message).help("name the fields that it is about"));
            }
            if let Some(alias) = alias {
                aliases.insert((reference.variable, alias.field.clone()), alias);
            }
        }
        if !is_affected {
            return Ok(rule.to_owned());
        }
        let cases = aliases.values().map(|alias| alias.names.len() + 1);
        if cases.fold(1, usize::saturating_mul) > MOST_CASES {
            return Err(Finding::unplaced("the rule reads too many renamed fields").help("split it into several rules"));
        }
        let open: Vec<(Variable, &Alias)> = aliases
            .iter()
            .map(|((variable, _), alias)| (*variable, alias))
            .collect();
        self.write_cases(&tokens, base, &open, &mut Case::new())
    }

    /// CEL that is true if templates would see the field at `path`.
    pub(super) fn presence(&self, variable: Variable, path: &[String]) -> Result<String, Finding> {
        let Some((_, holder)) = path.split_last().filter(|_| path != self.anchor) else {
            return Ok("true".to_owned());
        };
        if let Some(alias) = self.alias_of(path).filter(|alias| alias.field != path) {
            return self.presence_inside(variable, &alias, &path[alias.field.len()..]);
        }
        let mut ways = vec![self.is_stored(variable, path)?];
        for rename in self.history.renames.iter().filter(|rename| rename.to.starts_with(path)) {
            ways.push(self.is_stored(variable, &rename.from)?);
        }
        if node_at(&self.history.current, path).get("default").is_some() {
            ways.push(self.presence(variable, holder)?);
        }
        Ok(format!("({})", ways.join(" || ")))
    }

    fn presence_inside(&self, variable: Variable, alias: &Alias, inner: &[String]) -> Result<String, Finding> {
        let mut text = String::new();
        for name in &alias.names {
            let is_chosen = self.is_stored(variable, name)?;
            text += &format!(
                "{is_chosen} ? {} : ",
                self.is_stored(variable, &[name, inner].concat())?
            );
        }
        let by_default = match alias.default_at(inner) {
            Some(_) => self.presence(variable, &alias.field)?,
            None => "false".to_owned(),
        };
        Ok(format!("({text}{by_default})"))
    }

    fn write_cases(
        &self,
        tokens: &[Token<'_>],
        base: &[String],
        open: &[(Variable, &Alias)],
        case: &mut Case,
    ) -> Result<String, Finding> {
        let Some(((variable, alias), open)) = open.split_first() else {
            return tokens.iter().map(|token| self.write(token, base, case)).collect();
        };
        let key = (*variable, alias.field.clone());
        let mut text = String::new();
        for name in &alias.names {
            case.insert(key.clone(), Some(name.clone()));
            let then = self.write_cases(tokens, base, open, case)?;
            text += &format!("{} ? ({then}) : ", self.is_stored(*variable, name)?);
        }
        case.insert(key, None);
        Ok(format!("{text}({})", self.write_cases(tokens, base, open, case)?))
    }

    fn write(&self, token: &Token<'_>, base: &[String], case: &Case) -> Result<String, Finding> {
        let reference = match token {
            Token::Text(text) => return Ok((*text).to_owned()),
            Token::Reference(reference) => reference,
        };
        let (path, rest) = self.resolve(reference, base);
        if reference.is_presence_test && rest.is_empty() {
            return self.presence(reference.variable, &path);
        }
        let mut text = self.value(reference.variable, &path, case)?;
        let named = &reference.steps[..path.len() - base.len()];
        if named.iter().any(|step| step.is_optional) {
            let is_there = self.presence(reference.variable, &path)?;
            text = format!("({is_there} ? optional.of({text}) : optional.none())");
        }
        text += &rest;
        if reference.is_presence_test {
            return Ok(format!("has({text})"));
        }
        Ok(text)
    }

    fn value(&self, variable: Variable, path: &[String], case: &Case) -> Result<String, Finding> {
        let Some(alias) = self.alias_of(path) else {
            return self.select(variable, path);
        };
        let inner = &path[alias.field.len()..];
        if let Some(Some(name)) = case.get(&(variable, alias.field.clone())) {
            return self.select(variable, &[name, inner].concat());
        }
        match alias.default_at(inner) {
            Some(value) => Ok(cel::literal(value, node_at(&self.history.current, path))),
            // This fails with "no such key", as the rule would without the rename.
            None => self.select(variable, path),
        }
    }

    /// The field that a reference leads to, and the text of its steps beyond that, such as a map's key.
    fn resolve(&self, reference: &Reference<'_>, base: &[String]) -> (Path, String) {
        let mut path = base.to_vec();
        let mut steps = reference.steps.iter().peekable();
        while let Some(step) = steps.peek()
            && let Some((name, _)) = cel::field_named(node_at(&self.history.current, &path), step.name)
        {
            path.push(name.clone());
            steps.next();
        }
        (path, steps.map(ToString::to_string).collect())
    }

    fn holds_renamed(&self, path: &[String]) -> bool {
        let mut renamed = self.history.renames.iter().map(|rename| &rename.to);
        renamed.any(|field| field.len() > path.len() && field.starts_with(path))
    }

    /// The alias that `path` is, or is inside.
    fn alias_of(&self, path: &[String]) -> Option<Alias> {
        let depth = (1..=path.len()).find(|depth| !self.holds_renamed(&path[..*depth]))?;
        let field = &path[..depth];
        let renames = self.history.renames.iter().filter(|rename| rename.to == field);
        let mut names = vec![field.to_vec()];
        names.extend(renames.map(|rename| rename.from.clone()));

        let schema = node_at(&self.history.current, field);
        let mut default = schema.get("default").cloned();
        if let Some(default) = &mut default {
            apply_defaults(default, schema);
        }
        // An old name can bring an object into being that is not stored, and the API server fills in no defaults there.
        let may_lack_its_default = default.is_some() && depth > 2;
        (names.len() > 1 || may_lack_its_default).then(|| Alias {
            field: field.to_vec(),
            names,
            default,
        })
    }

    fn is_stored(&self, variable: Variable, path: &[String]) -> Result<String, Finding> {
        let mut tests = Vec::new();
        for depth in self.anchor.len() + 1..=path.len() {
            tests.push(format!("has({})", self.select(variable, &path[..depth])?));
        }
        Ok(tests.join(" && "))
    }

    fn select(&self, variable: Variable, path: &[String]) -> Result<String, Finding> {
        let mut text = variable.name().to_owned();
        for name in path.iter().skip(self.anchor.len()) {
            let Some(identifier) = cel::identifier(name) else {
                let message = format!("the API server's rules cannot name the field `{name}`");
                return Err(
                    Finding::unplaced(message).help("take `required`, `immutable` and CEL rules off this field")
                );
            };
            text += &format!(".{identifier}");
        }
        Ok(text)
    }
}

impl Alias {
    fn default_at(&self, inner: &[String]) -> Option<&Value> {
        let value = json::at(self.default.as_ref()?, &steps(inner));
        (!value.is_null()).then_some(value)
    }
}
