//! Sets minijinja up with Operule's syntax, limits, filters and functions.

use minijinja::{AutoEscape, Environment, UndefinedBehavior, syntax::SyntaxConfig};
use serde_json::Value as Json;

use super::{
    Library, attributes, budget, convert, custom, familiar, file, fill, filters, library::INTERNAL, scope, served,
    strict,
};

impl Default for Library {
    fn default() -> Self {
        let mut environment = Environment::new();
        let mut syntax = SyntaxConfig::builder();
        syntax
            .comment_delimiters("{# ", "#}")
            .trim_blocks(true)
            .lstrip_blocks(true)
            .keep_trailing_newline(true);
        environment.set_syntax(syntax.build().unwrap_or_default());
        environment.set_auto_escape_callback(|_| AutoEscape::None);
        environment.set_undefined_behavior(UndefinedBehavior::Chainable);
        environment.set_fuel(Some(budget::FUEL));
        environment.set_recursion_limit(100);
        // Debug information would copy the variables, Secrets among them, into errors.
        environment.set_debug(false);
        environment.remove_global("debug");
        environment.add_global("omit", convert::omit());
        fill::register(&mut environment);
        attributes::register(&mut environment);
        strict::register(&mut environment);
        filters::register(&mut environment);
        familiar::register(&mut environment);
        scope::register(&mut environment);
        let names = [filters::NAMES, familiar::NAMES]
            .into_iter()
            .flat_map(str::split_whitespace);
        Self::new(environment, names.map(str::to_owned).collect())
    }
}

impl Library {
    /// Adds a filter for the pieces that follow. Its input is its first argument.
    pub fn add_filter(&mut self, name: &str, filter: impl Fn(&[Json]) -> Result<Json, String> + Send + Sync + 'static) {
        if !name.starts_with(INTERNAL) {
            self.filter_names.push(name.to_owned());
            self.environment
                .add_filter(name.to_owned(), custom::adapt(name, filter));
        }
    }

    pub fn add_function(
        &mut self,
        name: &str,
        function: impl Fn(&[Json]) -> Result<Json, String> + Send + Sync + 'static,
    ) {
        self.has_own_file |= name == file::NAME;
        self.has_own_served |= name == served::NAME;
        self.environment
            .add_function(name.to_owned(), custom::adapt(name, function));
    }
}
