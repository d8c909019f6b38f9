//! Which of a child's generated values are there already, and which must be made.

use std::{sync::Arc, time::SystemTime};

use base64::{Engine, prelude::BASE64_STANDARD};
use jiff::Timestamp;
use serde_json::Value as Json;

use crate::{
    diagnostic::Place,
    hooks::{Generated, Generator},
    object::{Kind, Object},
    plan::desire::GeneratedValue,
    rule::Child,
    template::{Error, Scope},
};

#[derive(Default)]
pub struct Values {
    values: Vec<GeneratedValue>,
    /// When the first of them is due for renewal.
    pub renew_at: Option<Timestamp>,
}

/// A generator that has to run.
pub struct Order {
    generator: Arc<dyn Generator>,
    arguments: Json,
    keys: Vec<String>,
    is_secret: bool,
    pub place: Place,
}

impl Values {
    pub fn iter(&self) -> impl Iterator<Item = &GeneratedValue> {
        self.values.iter()
    }

    pub fn as_slice(&self) -> &[GeneratedValue] {
        &self.values
    }

    pub fn for_templates(&self) -> Json {
        self.iter()
            .map(|value| (value.key.clone(), Json::from(value.text.as_str())))
            .collect()
    }

    pub fn add(&mut self, made: Values) {
        self.values.extend(made.values);
        self.renew_at = self.renew_at.into_iter().chain(made.renew_at).min();
    }
}

/// The values that `live` holds, and orders for the rest.
pub fn collect(
    child: &Child,
    live: Option<&Object>,
    scope: &Scope,
    now: Timestamp,
) -> Result<(Values, Vec<Order>), Error> {
    let mut values = Values::default();
    let mut orders = Vec::new();
    for generate in &child.generate {
        let arguments = generate.arguments.json(scope)?.unwrap_or_default();
        let place = generate.arguments.place.clone();
        let keys = generate
            .generator
            .keys(&arguments)
            .map_err(|cause| place.error(cause))?;
        let is_secret = child.only_kind().is_some_and(Kind::is_secret);
        let order = Order {
            generator: generate.generator.clone(),
            arguments,
            keys,
            is_secret,
            place,
        };
        match live.and_then(|live| order.stored_in(live)) {
            Some(stored) if stored.renew_at.is_none_or(|due| due > now) => values.add(stored),
            _ => orders.push(order),
        }
    }
    Ok((values, orders))
}

impl Order {
    /// `None` unless `live` has every key.
    fn stored_in(&self, live: &Object) -> Option<Values> {
        let mut values = Vec::new();
        for key in &self.keys {
            let stored = live["data"][key].as_str()?.to_owned();
            let bytes = if self.is_secret {
                BASE64_STANDARD.decode(&stored).ok()?
            } else {
                stored.clone().into_bytes()
            };
            let text = String::from_utf8_lossy(&bytes).into_owned();
            values.push(GeneratedValue {
                key: key.clone(),
                text,
                stored,
                is_new: false,
            });
        }
        Some(self.with_renewal(values))
    }

    fn with_renewal(&self, values: Vec<GeneratedValue>) -> Values {
        let current: Generated = values
            .iter()
            .map(|value| (value.key.clone(), value.text.clone()))
            .collect();
        let renew_at = self
            .generator
            .renew_at(&self.arguments, &current)
            .and_then(|due| due.try_into().ok());
        Values { values, renew_at }
    }

    /// May block.
    pub fn run(&self, now: Timestamp) -> Result<Values, Error> {
        let fault = |cause: String| self.place.error(cause);
        let mut made = self
            .generator
            .generate(
                &self.arguments,
                SystemTime::try_from(now).unwrap_or(SystemTime::UNIX_EPOCH),
            )
            .map_err(fault)?;
        let value = |key: &String| {
            let text = made
                .remove(key)
                .ok_or_else(|| fault(format!("the hook made no `{key}`")))?;
            let stored = if self.is_secret {
                BASE64_STANDARD.encode(&text)
            } else {
                text.clone()
            };
            Ok(GeneratedValue {
                key: key.clone(),
                text,
                stored,
                is_new: true,
            })
        };
        Ok(self.with_renewal(self.keys.iter().map(value).collect::<Result<_, Error>>()?))
    }
}
