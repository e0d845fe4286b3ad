//! The interface through which the server's active defragmentation moves allocations.

/// Moves allocations out of sparsely used pages. Neither method changes a length, a capacity or an item.
pub trait Relocator {
    /// May move the buffer of `items`.
    fn relocate_vec<T>(&mut self, items: &mut Vec<T>);

    /// May move the allocation of `slice`.
    fn relocate_slice<T>(&mut self, slice: &mut Box<[T]>) {
        // Neither conversion allocates, because the capacity equals the length.
        let mut items = std::mem::take(slice).into_vec();
        self.relocate_vec(&mut items);
        *slice = items.into_boxed_slice();
    }
}
