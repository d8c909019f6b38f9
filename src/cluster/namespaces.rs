//! How far a list or a watch reaches.

#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Namespaces {
    All,
    /// For a cluster-scoped kind, this too means all of its objects.
    Only(String),
}

impl Namespaces {
    pub fn contains(&self, namespace: &str) -> bool {
        match self {
            Self::All => true,
            Self::Only(only) => only == namespace,
        }
    }

    /// `None` for all.
    pub fn name(&self) -> Option<&str> {
        match self {
            Self::All => None,
            Self::Only(only) => Some(only),
        }
    }

    /// As it stands in a request's path, which leaves an empty segment out.
    pub(super) fn segment(&self) -> &str {
        self.name().unwrap_or_default()
    }
}

/// From a name as Kubernetes and the command line give it, where an empty one means all.
impl From<&str> for Namespaces {
    fn from(name: &str) -> Self {
        if name.is_empty() {
            Self::All
        } else {
            Self::Only(name.to_owned())
        }
    }
}

impl From<&String> for Namespaces {
    fn from(name: &String) -> Self {
        name.as_str().into()
    }
}
