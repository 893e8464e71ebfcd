//! The structure of a record type, and how its fields are matched with a file's names.

mod probe;

pub(crate) use crate::leaf::Leaf;

#[derive(Clone, Debug, PartialEq)]
pub enum Shape {
    Leaf(Leaf),
    Optional(Box<Shape>),
    List(Box<Shape>),
    Map(Box<Shape>, Box<Shape>),
    Struct(Vec<Field>),
    /// Its fields are `_1`, `_2` and so on, as Spark's are.
    Tuple(Vec<Field>),
    /// It takes whatever the data holds, or cannot be told.
    Unknown,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Field {
    pub name: String,
    pub aliases: Vec<&'static str>,
    pub shape: Shape,
}

impl Shape {
    pub(crate) fn without_option(&self) -> &Self {
        if let Self::Optional(inner) = self { inner.without_option() } else { self }
    }

    pub(crate) fn fields(&self) -> Option<&[Field]> {
        if let Self::Struct(fields) | Self::Tuple(fields) = self.without_option() { Some(fields) } else { None }
    }

    /// Whether an empty string is a value of it.
    pub(crate) fn can_be_empty(&self) -> bool {
        matches!(self.without_option(), Self::Leaf(Leaf::Text | Leaf::Bytes) | Self::Unknown)
    }

    /// DuckDB names its null folder `key=NULL`. A type that takes any text reads that as the word.
    pub fn takes_folder_as_null(&self, value: &str) -> bool {
        value == "NULL" && !self.can_be_empty()
    }
}

impl Field {
    fn names(&self) -> impl Iterator<Item = &str> {
        self.aliases.iter().copied().chain([self.name.as_str()])
    }

    pub(crate) fn is_named(&self, name: &str) -> bool {
        self.names().any(|own| same_name(own, name))
    }

    /// Which of `names` it takes: one that is spelled as it is, or else one in another case that none of its
    /// `siblings` spells so. Two that suit equally well are an error.
    pub(crate) fn find(&self, names: &[impl AsRef<str>], siblings: &[Self]) -> Result<Option<usize>, String> {
        let spells = |field: &Self, name: &str| field.names().any(|own| own == name);
        let suiting =
            |suits: &dyn Fn(&str) -> bool| Vec::from_iter((0..names.len()).filter(|&at| suits(names[at].as_ref())));
        let mut found = suiting(&|name| spells(self, name));
        if found.is_empty() {
            found = suiting(&|name| self.is_named(name) && !siblings.iter().any(|sibling| spells(sibling, name)));
        }
        if let [first, second, ..] = found[..] {
            let (first, second) = (names[first].as_ref(), names[second].as_ref());
            return Err(format!("its columns `{first}` and `{second}` both suit the field `{}`", self.name));
        }
        Ok(found.pop())
    }
}

/// Letter case and the spaces around a name do not count.
pub(crate) fn same_name(a: &str, b: &str) -> bool {
    a.trim().chars().flat_map(char::to_lowercase).eq(b.trim().chars().flat_map(char::to_lowercase))
}
