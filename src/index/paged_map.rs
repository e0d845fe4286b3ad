//! A sparse array that allocates only the pages in use.

use std::ops::Range;

use crate::base::{Relocator, estimate_allocation_bytes, estimate_buffer_bytes};

/// A map from small integers to `T`, in pages of `PAGE_LEN` keys.
#[derive(Debug)]
pub struct PagedMap<T, const PAGE_LEN: usize> {
    /// The last page is never empty.
    pages: Vec<MapPage<T, PAGE_LEN>>,
    allocated_page_count: usize,
    /// All pages before this index are full.
    full_prefix_len: usize,
}

#[derive(Debug)]
struct MapPage<T, const PAGE_LEN: usize> {
    items: Option<Box<[Option<T>; PAGE_LEN]>>,
    len: usize,
}

impl<T, const PAGE_LEN: usize> PagedMap<T, PAGE_LEN> {
    pub const fn new() -> Self {
        Self { pages: Vec::new(), allocated_page_count: 0, full_prefix_len: 0 }
    }

    pub fn get(&self, key: usize) -> Option<&T> {
        self.pages.get(key / PAGE_LEN)?.items.as_ref()?[key % PAGE_LEN].as_ref()
    }

    pub fn get_mut(&mut self, key: usize) -> Option<&mut T> {
        self.pages.get_mut(key / PAGE_LEN)?.items.as_mut()?[key % PAGE_LEN].as_mut()
    }

    pub fn insert(&mut self, key: usize, item: T) {
        if self.pages.len() <= key / PAGE_LEN {
            self.pages.resize_with(key / PAGE_LEN + 1, || MapPage { items: None, len: 0 });
        }
        let page = &mut self.pages[key / PAGE_LEN];
        self.allocated_page_count += usize::from(page.items.is_none());
        let items = page.items.get_or_insert_with(|| Box::new([const { None }; PAGE_LEN]));
        page.len += usize::from(items[key % PAGE_LEN].replace(item).is_none());
    }

    pub fn remove(&mut self, key: usize) -> Option<T> {
        let page = self.pages.get_mut(key / PAGE_LEN)?;
        let item = page.items.as_mut()?[key % PAGE_LEN].take()?;
        page.len -= 1;
        self.full_prefix_len = self.full_prefix_len.min(key / PAGE_LEN);
        if page.len == 0 {
            page.items = None;
            self.allocated_page_count -= 1;
            while self.pages.pop_if(|page| page.len == 0).is_some() {}
            if self.pages.len() <= self.pages.capacity() / 4 {
                self.pages.shrink_to_fit();
            }
        }
        Some(item)
    }

    /// Returns the lowest key that has no item.
    pub fn find_free_key(&mut self) -> usize {
        while self.pages.get(self.full_prefix_len).is_some_and(|page| page.len == PAGE_LEN) {
            self.full_prefix_len += 1;
        }
        (self.full_prefix_len * PAGE_LEN..usize::MAX)
            .find(|&key| self.get(key).is_none())
            .expect("the page is not full")
    }

    pub fn iter(&self) -> impl Iterator<Item = (usize, &T)> {
        (0..self.pages.len() * PAGE_LEN).filter_map(|key| Some((key, self.get(key)?)))
    }

    /// Relocates the pages at `page_indexes`, and passes their items to `relocate_item`. Returns false if there is no
    /// such page.
    pub fn relocate_pages<R: Relocator>(
        &mut self,
        page_indexes: Range<usize>,
        relocator: &mut R,
        relocate_item: impl Fn(&mut T, &mut R),
    ) -> bool {
        let has_pages = page_indexes.start < self.pages.len();
        for page in self.pages.iter_mut().take(page_indexes.end).skip(page_indexes.start) {
            let Some(items) = page.items.take() else { continue };
            let mut items: Box<[Option<T>]> = items;
            relocator.relocate_slice(&mut items);
            items.iter_mut().flatten().for_each(|item| relocate_item(item, relocator));
            page.items = items.try_into().ok();
        }
        has_pages
    }

    /// Returns the heap bytes, excluding allocations that the items own.
    pub fn memory_usage(&self) -> usize {
        estimate_buffer_bytes(&self.pages)
            + self.allocated_page_count * estimate_allocation_bytes(size_of::<[Option<T>; PAGE_LEN]>())
    }
}
