//! An executor's copies of broadcast values.

use std::any::Any;
use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use stokehold_scheduler::VariableId;

type Decoded = Arc<dyn Any + Send + Sync>;

#[derive(Default)]
pub struct Broadcasts(Mutex<HashMap<VariableId, Arc<Mutex<Received>>>>);

#[derive(Default)]
struct Received {
    encoded: Vec<u8>,
    decoded: Option<Decoded>,
}

impl Broadcasts {
    /// Every piece comes before the first plan that needs it, so no task is decoding the value yet.
    pub(crate) fn append(&self, id: VariableId, piece: &[u8], size: usize) {
        let copy = Arc::clone(self.0.lock().entry(id).or_default());
        let encoded = &mut copy.lock().encoded;
        encoded.reserve_exact(size - encoded.len());
        encoded.extend_from_slice(piece);
    }

    pub(crate) fn remove(&self, id: VariableId) {
        self.0.lock().remove(&id);
    }

    /// The value is decoded once, and then its bytes are freed. `None` if the executor does not have it.
    pub fn get<E>(&self, id: VariableId, decode: fn(&[u8]) -> Result<Decoded, E>) -> Option<Result<Decoded, E>> {
        let copy = self.0.lock().get(&id).cloned()?;
        let mut copy = copy.lock();
        let value = copy.decoded.clone().map_or_else(|| decode(&copy.encoded), Ok);
        Some(value.inspect(|value| *copy = Received { encoded: Vec::new(), decoded: Some(Arc::clone(value)) }))
    }
}
