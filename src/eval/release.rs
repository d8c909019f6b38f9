//! What a rule asks of a chart. Running Helm is left to the driver.

use std::sync::Arc;

use serde_json::{Value as Json, json};

use super::{
    Eval, Expansion, Item, KindScopes,
    item::default_metadata,
    origin::{Given, Origin},
};
use crate::{
    helm::{self, Answer, Capabilities, Chart, Manifest, Order},
    object::{Object, json},
    plan::{outcome::Verdict, runs::token},
    rule::{ChartUse, Child},
    template::{Error, Scope},
};

/// A value under a key with one of these in its name is kept out of messages, even if it comes from no Secret.
const SECRET_WORDS: [&str; 6] = ["password", "passwd", "secret", "token", "credential", "key"];

/// One release that a child wants.
pub struct Release {
    name: String,
    namespace: String,
    chart: Arc<Chart>,
    values: Json,
    /// All that shapes its objects, beside what Helm gives.
    treatment: Json,
    /// Tells it from the parent's other releases, and from any other parent's.
    pub id: String,
    scope: Scope,
}

impl Release {
    pub fn order(&self, capabilities: Arc<Capabilities>) -> Order {
        Order {
            chart: self.chart.clone(),
            release: self.name.clone(),
            namespace: self.namespace.clone(),
            values: self.values.clone(),
            capabilities,
        }
    }

    /// The token of all that its objects are made from.
    pub fn inputs(&self, order: &Order) -> String {
        token(&json!([order.digest(), self.treatment]))
    }
}

impl<'r> Eval<'r> {
    /// One for each item that is wanted. An `Err` is one that could not be worked out.
    pub fn releases(&mut self, child: &'r Child, chart: &ChartUse) -> Vec<Result<Release, Verdict>> {
        let releases = match self.item_scopes(child) {
            Ok(scopes) => Vec::from_iter(scopes.into_iter().map(|scope| self.release(child, chart, scope))),
            Err(error) => vec![Err(error)],
        };
        let wanted = releases.into_iter().filter_map(Result::transpose);
        Vec::from_iter(wanted.map(|release| release.map_err(|error| self.faults.verdict(error))))
    }

    fn release(&mut self, child: &Child, chart: &ChartUse, scope: Scope) -> Result<Option<Release>, Error> {
        if !child.when.map_or(Ok(true), |when| scope.is_true(when))? {
            return Ok(None);
        }
        let place = |field| self.rule.document.place(&["children", &child.id, field]);
        let name = super::names::name(child.name.as_ref(), &self.parent, &scope)?;
        if !helm::is_release_name(&name) {
            let error = place("name").error(format!("Helm does not take {name:.80?} as a release's name"));
            return Err(error.help("use at most 53 of a-z, 0-9, `-` and `.`").into());
        }
        let namespace = self.namespace_of(child, &self.rule.parent, &scope)?;
        let values = match chart.values.as_ref().map(|values| values.json(&scope)).transpose()? {
            None | Some(None | Some(Json::Null)) => json!({}),
            Some(Some(values)) if values.is_object() => values,
            Some(Some(_)) => return Err(place("values").error("a chart's values must be a map").into()),
        };
        self.notice_secrets(&values, false);
        let owner = self.owner_of(child).and_then(|owner| owner.live());
        let treatment = json!([
            *self.rule.name,
            self.parent.uid(),
            self.parent["apiVersion"],
            owner.map(|owner| owner.uid()),
            self.rule.document.value["children"][&child.id],
            default_metadata(self.rule, &scope)?,
        ]);
        Ok(Some(Release {
            id: token(&json!([self.parent.key(), namespace, name])),
            name,
            namespace,
            chart: chart.opened.clone()?,
            values,
            treatment,
            scope,
        }))
    }

    fn notice_secrets(&mut self, value: &Json, is_secret: bool) {
        if is_secret && let Some(text) = value.as_str() {
            self.faults.notice_text(text);
        }
        for item in json::items(value) {
            self.notice_secrets(item, is_secret);
        }
        for (key, value) in json::entries(value) {
            let key = key.to_lowercase();
            self.notice_secrets(value, is_secret || SECRET_WORDS.iter().any(|word| key.contains(word)));
        }
    }

    /// The manifest, or the state that Helm's failure leaves the release in.
    pub fn take_answer(&mut self, child: &Child, answer: Answer) -> Result<Arc<Manifest>, Verdict> {
        answer.map_err(|failure| {
            let place = self.rule.document.place(&["children", &child.id, "chart"]);
            // Also for `render` and `check`, which show errors as they are.
            let mut error = place.error(self.faults.clean(&failure.message));
            error.help = failure.help.map(str::to_owned);
            self.faults.verdict(error.into())
        })
    }

    /// One for each object of the manifest, in its order.
    pub fn release_items(
        &mut self,
        child: &'r Child,
        release: &Release,
        manifest: &Manifest,
        kind_scopes: KindScopes<'_>,
    ) -> Result<Expansion<'r>, Verdict> {
        let objects = manifest.objects.iter().map(|rendered| Given {
            object: rendered.object.clone(),
            origin: Origin::Chart(rendered.file.clone()),
        });
        let fenced = self.fence(child, &release.scope, objects.collect(), kind_scopes);
        fenced.map_err(|error| self.faults.verdict(error))
    }

    /// An object of a settled release, for the tests of its readiness.
    pub fn release_item(&self, child: &'r Child, release: &Release, live: &Object) -> Option<Item<'r>> {
        self.item_in(child, live, release.scope.clone())
    }
}
