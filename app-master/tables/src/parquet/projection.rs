//! Which of a file's columns a record needs, down to the fields of nested structs.

use std::io;

use arrow_schema::{DataType, Fields, TimeUnit};
use stokehold_storage::{TableFile, bad_data};

use crate::rows::{Binding, Source};
use crate::shape::{Leaf, Shape};

pub(super) struct Projection {
    pub binding: Binding,
    /// Whether each leaf is needed, depth first.
    pub leaves: Vec<bool>,
    /// The columns of times that are read as bare numbers, with their units.
    pub units: Vec<(String, &'static str)>,
}

impl Projection {
    pub fn new(shape: &Shape, columns: &Fields, file: &TableFile) -> io::Result<Self> {
        let binding = Binding::new(shape, names(columns), file)?.check_any_is_filled()?;
        let mut walk = Walk::default();
        for (at, column) in columns.iter().enumerate() {
            let slot = binding.slots.iter().find(|slot| matches!(slot.source, Source::Column(own) if own == at));
            let name = slot.map_or("", |slot| &slot.name);
            walk.mark(name, slot.map(|slot| &slot.shape), column.data_type()).map_err(bad_data)?;
        }
        Ok(Self { binding, leaves: walk.leaves, units: walk.units })
    }
}

fn names(columns: &Fields) -> Vec<String> {
    columns.iter().map(|column| column.name().clone()).collect()
}

#[derive(Default)]
struct Walk {
    leaves: Vec<bool>,
    units: Vec<(String, &'static str)>,
}

impl Walk {
    /// A shape of `None` reads nothing.
    fn mark(&mut self, path: &str, shape: Option<&Shape>, column: &DataType) -> Result<(), String> {
        let shape = shape.map(Shape::without_option);
        // What an unexpected part is read as. `Json` spells times out, so it stays itself.
        let rest = shape.map(|shape| if *shape == Shape::Leaf(Leaf::Json) { shape } else { &Shape::Unknown });
        let (columns, shapes): (_, Vec<Option<&Shape>>) = match (shape, column) {
            (Some(Shape::List(item)), DataType::List(inner)) => return self.mark(path, Some(item), inner.data_type()),
            (_, DataType::List(inner)) => return self.mark(path, rest, inner.data_type()),
            (_, DataType::Map(entry, _)) if let DataType::Struct(pair) = entry.data_type() => match shape {
                Some(Shape::Map(key, value)) => (pair, vec![Some(&**key), Some(&**value)]),
                _ => (pair, vec![rest; 2]),
            },
            (Some(Shape::Struct(fields)), DataType::Struct(columns)) => {
                let (names, mut shapes) = (names(columns), vec![None; columns.len()]);
                for field in fields {
                    field.find(&names, fields)?.into_iter().for_each(|at| shapes[at] = Some(&field.shape));
                }
                if shapes.iter().all(Option::is_none) {
                    let fields = Vec::from_iter(fields.iter().map(|field| &field.name));
                    return Err(format!("in `{path}`, none of the fields {fields:?} is among the columns {names:?}"));
                }
                (columns, shapes)
            }
            (Some(Shape::Tuple(items)), DataType::Struct(columns)) => {
                (columns, (0..columns.len()).map(|at| items.get(at).map(|item| &item.shape)).collect())
            }
            (Some(Shape::Map(_, value)), DataType::Struct(columns)) => (columns, vec![Some(&**value); columns.len()]),
            (_, DataType::Struct(columns)) => (columns, vec![rest; columns.len()]),
            _ => {
                let is_number =
                    matches!(shape, Some(Shape::Leaf(Leaf::Signed(_) | Leaf::Unsigned(_)) | Shape::Unknown));
                self.units.extend(unit_of(column).filter(|_| is_number).map(|unit| (path.to_owned(), unit)));
                self.leaves.push(shape.is_some());
                return Ok(());
            }
        };
        let mut inner = columns.iter().zip(shapes);
        inner.try_for_each(|(column, shape)| {
            self.mark(&format!("{path}.{}", column.name().to_lowercase()), shape, column.data_type())
        })
    }
}

fn unit_of(column: &DataType) -> Option<&'static str> {
    match column {
        DataType::Date32 => Some("days"),
        DataType::Timestamp(unit, _) | DataType::Time32(unit) | DataType::Time64(unit) => Some(match unit {
            TimeUnit::Second => "seconds",
            TimeUnit::Millisecond => "milliseconds",
            TimeUnit::Microsecond => "microseconds",
            TimeUnit::Nanosecond => "nanoseconds",
        }),
        _ => None,
    }
}
