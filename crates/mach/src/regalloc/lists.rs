//! A short list for each block, all in one allocation.

use std::ops::{Index, IndexMut, Range};

use cranelift_entity::EntityRef;

use planish_ir::Block;

pub struct BlockLists<T> {
    ranges: Vec<(u32, u32)>,
    items: Vec<T>,
}

impl<T: Copy> BlockLists<T> {
    /// Creates empty lists, with capacity for `items` in total.
    pub fn new(blocks: usize, items: usize) -> BlockLists<T> {
        BlockLists { ranges: vec![(0, 0); blocks], items: Vec::with_capacity(items) }
    }

    #[inline]
    fn range(&self, block: Block) -> Range<usize> {
        let (start, end) = self.ranges[block.index()];
        start as usize..end as usize
    }

    /// Replaces a block's list. If the list grows, its old storage is not reused.
    #[inline]
    pub fn set(&mut self, block: Block, list: &[T]) {
        let old = self.range(block);
        let start = if list.len() <= old.len() {
            self.items[old.start..][..list.len()].copy_from_slice(list);
            old.start
        } else {
            self.items.extend_from_slice(list);
            self.items.len() - list.len()
        };
        let end = u32::try_from(start + list.len()).expect("a function's limits keep its lists far shorter");
        self.ranges[block.index()] = (start as u32, end);
    }

    /// Keeps, in every list, the items for which `keep` holds.
    pub fn retain(&mut self, keep: impl Fn(&T) -> bool) {
        for (start, end) in &mut self.ranges {
            let list = &mut self.items[*start as usize..*end as usize];
            let mut kept = 0;
            for at in 0..list.len() {
                list[kept] = list[at];
                kept += usize::from(keep(&list[at]));
            }
            *end = *start + kept as u32;
        }
    }

    /// Lists of the same lengths, filled with `item`.
    pub fn same_shape<U: Copy>(&self, item: U) -> BlockLists<U> {
        BlockLists { ranges: self.ranges.clone(), items: vec![item; self.items.len()] }
    }
}

impl<T: Copy> Index<Block> for BlockLists<T> {
    type Output = [T];

    #[inline]
    fn index(&self, block: Block) -> &[T] {
        &self.items[self.range(block)]
    }
}

impl<T: Copy> IndexMut<Block> for BlockLists<T> {
    #[inline]
    fn index_mut(&mut self, block: Block) -> &mut [T] {
        let range = self.range(block);
        &mut self.items[range]
    }
}
