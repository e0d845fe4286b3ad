//! Saves and loads the index as frames: a header, one frame for each flat space, partition and list, and an
//! end marker.
//!
//! Codes and centroids are saved, so loading does not recompute them. They are not validated, because
//! incorrect ones only reduce recall.

use serde::{Deserialize, Serialize};

use super::inverted_list::InvertedList;
use super::ivf::IvfIndex;
use super::partition::{MAX_LIST_LEN, MAX_UNCLUSTERED_LEN, Partition};
use super::projection::MeanVector;
use super::rows::{ListPosition, RowId, RowStore};
use super::sign_code::CODE_BYTES;
use super::space::{MAX_FLAT_LEN, SearchSpace};
use super::{MAX_DIMENSION, SpaceId, Vector, VectorIndex};
use crate::base::Slot;
use crate::base::codec::CorruptionError::InvariantViolation;
use crate::base::codec::{self, CorruptionError, FrameSource, ensure};

/// The contents of one frame. The order of the variants and their fields is part of the saved format.
#[derive(Serialize, Deserialize)]
enum IndexFrame<'a> {
    Header {
        dimension: u32,
    },
    /// A complete flat space.
    FlatSpace(#[serde(borrow)] SerializedRows<'a>),
    /// Starts an IVF space or, if `is_previous`, the previous partition of the same space. Its lists follow.
    Partition {
        is_previous: bool,
        is_clustered: bool,
        mean_vector: ByteSlice<'a>,
    },
    /// `centroid` is `None` in an unclustered partition.
    InvertedList {
        centroid: Option<ByteSlice<'a>>,
        codes: ByteSlice<'a>,
        members: SerializedRows<'a>,
    },
    End,
}

type ByteSlice<'a> = &'a serde_bytes::Bytes;

/// The slots and int8 values of the rows of one list.
#[derive(Serialize, Deserialize)]
struct SerializedRows<'a> {
    /// One little-endian `u32` for each row.
    #[serde(borrow)]
    slots: ByteSlice<'a>,
    values: ByteSlice<'a>,
}

fn wrap_bytes(slice: &[u8]) -> ByteSlice<'_> {
    serde_bytes::Bytes::new(slice)
}

/// A reusable buffer for the rows of one list that are saved.
#[derive(Default)]
struct RowBuffer {
    slots: Vec<u8>,
    values: Vec<u8>,
    /// Each saved row's offset in its list.
    offsets: Vec<usize>,
}

impl RowBuffer {
    /// Replaces the contents with the `members` that `remap_slot` maps to a slot. Returns whether there are
    /// any.
    fn collect_live_rows(
        &mut self,
        rows: &RowStore,
        members: &[RowId],
        remap_slot: impl Fn(Slot) -> Option<Slot>,
    ) -> bool {
        self.slots.clear();
        self.values.clear();
        self.offsets.clear();
        for (offset, (row, values)) in rows.iter_prefetched(members).enumerate() {
            if let Some(slot) = remap_slot(rows.get_metadata(row).slot) {
                self.slots.extend_from_slice(&slot.0.to_le_bytes());
                self.values.extend_from_slice(values);
                self.offsets.push(offset);
            }
        }
        !self.offsets.is_empty()
    }

    fn as_members(&self) -> SerializedRows<'_> {
        SerializedRows { slots: wrap_bytes(&self.slots), values: wrap_bytes(&self.values) }
    }
}

impl VectorIndex {
    /// Calls `emit_frame` with each frame of the index. Frames have a bounded size. `remap_slot` gives the
    /// saved number of each slot, or `None` to omit it.
    pub fn save(&self, remap_slot: impl Fn(Slot) -> Option<Slot>, mut emit_frame: impl FnMut(&[u8])) {
        let (mut frame, mut buffer) = (Vec::new(), RowBuffer::default());
        let mut write_frame = |contents: IndexFrame| {
            frame.clear();
            codec::encode_into(&mut frame, &contents);
            codec::append_checksum(&mut frame);
            emit_frame(&frame);
        };
        write_frame(IndexFrame::Header { dimension: self.dimension() as u32 });
        for (_, space) in self.spaces.iter() {
            match space {
                SearchSpace::Flat(rows) if buffer.collect_live_rows(&self.rows, rows, &remap_slot) => {
                    write_frame(IndexFrame::FlatSpace(buffer.as_members()))
                }
                SearchSpace::Flat(_) => {}
                SearchSpace::Ivf(ivf) => self.save_ivf(ivf, &mut buffer, &remap_slot, &mut write_frame),
            }
        }
        write_frame(IndexFrame::End);
    }

    fn save_ivf(
        &self,
        ivf: &IvfIndex,
        buffer: &mut RowBuffer,
        remap_slot: impl Fn(Slot) -> Option<Slot>,
        mut write_frame: impl FnMut(IndexFrame),
    ) {
        let mut is_previous = false;
        for partition in ivf.iter_partitions() {
            // The partition frame is written before the first list that has a saved row.
            let mut mean_vector = Some(partition.mean_vector.0.map(|value| value as u8));
            for (list_index, list) in partition.get_lists().iter().enumerate() {
                if !buffer.collect_live_rows(&self.rows, &list.iter_rows().collect::<Vec<_>>(), &remap_slot) {
                    continue;
                }
                if let Some(mean_vector) = mean_vector.take() {
                    write_frame(IndexFrame::Partition {
                        is_previous,
                        is_clustered: partition.is_clustered,
                        mean_vector: wrap_bytes(&mean_vector),
                    });
                    is_previous = true;
                }
                let centroid = partition.is_clustered.then(|| partition.centroids.get(list_index));
                let codes: Vec<_> = buffer.offsets.iter().map(|&offset| list.get_code(offset)).collect();
                let (centroid, codes) = (
                    centroid.as_ref().map(|centroid| wrap_bytes(centroid)),
                    wrap_bytes(codes.as_flattened()),
                );
                write_frame(IndexFrame::InvertedList { centroid, codes, members: buffer.as_members() });
            }
        }
    }

    /// Loads the output of [`Index::save`] for a cache with `slot_count` slots. Spaces get new ids, which
    /// [`Index::get_space`] returns.
    pub fn load(frames: &mut impl FrameSource, slot_count: usize) -> Result<Self, CorruptionError> {
        let IndexFrame::Header { dimension } = codec::decode(frames.next_frame()?)? else {
            return Err(InvariantViolation("first index frame is not a header".into()));
        };
        ensure!(
            (1..=MAX_DIMENSION).contains(&(dimension as usize)),
            "index dimension is {dimension}, expected 1 to {MAX_DIMENSION}"
        );
        let mut loader =
            IndexLoader { index: Self::new(dimension as usize), slot_count, partitions: Vec::new() };
        loop {
            match codec::decode(frames.next_frame()?)? {
                IndexFrame::FlatSpace(members) => loader.load_flat_space(&members)?,
                IndexFrame::Partition { is_previous, is_clustered, mean_vector } => {
                    loader.load_partition(is_previous, is_clustered, mean_vector)?
                }
                IndexFrame::InvertedList { centroid, codes, members } => {
                    loader.load_list(centroid, codes, &members)?
                }
                IndexFrame::End => return loader.finish_ivf().map(|()| loader.index),
                IndexFrame::Header { .. } => {
                    return Err(InvariantViolation("index has a second header frame".into()));
                }
            }
        }
    }
}

/// Converts `slice` to an array. `name` identifies the field in the error.
fn parse_array<const LEN: usize>(name: &str, slice: &[u8]) -> Result<[u8; LEN], CorruptionError> {
    slice
        .try_into()
        .map_err(|_| InvariantViolation(format!("{name} has {} bytes, expected {LEN}", slice.len())))
}

/// Builds an index from validated frames.
struct IndexLoader {
    index: VectorIndex,
    slot_count: usize,
    /// The partitions of the IVF space that is being loaded.
    partitions: Vec<Partition>,
}

impl IndexLoader {
    fn load_flat_space(&mut self, members: &SerializedRows) -> Result<(), CorruptionError> {
        self.finish_ivf()?;
        let (id, rows) = self.load_rows(members, MAX_FLAT_LEN)?;
        for (offset, &row) in rows.iter().enumerate() {
            self.index.rows.get_metadata_mut(row).position = ListPosition::new(false, 0, offset);
        }
        self.index.add_space(id, SearchSpace::Flat(rows));
        Ok(())
    }

    fn load_partition(
        &mut self,
        is_previous: bool,
        is_clustered: bool,
        mean_vector: &[u8],
    ) -> Result<(), CorruptionError> {
        if !is_previous {
            self.finish_ivf()?;
        }
        let (partition_count, expected_count) = (self.partitions.len(), usize::from(is_previous));
        ensure!(
            partition_count == expected_count,
            "partition frame follows {partition_count} partitions of its space, expected {expected_count}"
        );
        let mean_vector: [u8; _] = parse_array("mean vector", mean_vector)?;
        self.partitions.push(Partition::new(
            is_previous,
            MeanVector(mean_vector.map(|value| value as i8)),
            is_clustered,
        ));
        Ok(())
    }

    fn load_list(
        &mut self,
        centroid: Option<ByteSlice>,
        codes: &[u8],
        members: &SerializedRows,
    ) -> Result<(), CorruptionError> {
        let centroid = centroid.map(|centroid| parse_array("centroid", centroid)).transpose()?;
        let (_, rows) = self
            .load_rows(members, if centroid.is_some() { MAX_LIST_LEN } else { ListPosition::MAX_OFFSETS })?;
        let expected_bytes = rows.len() * CODE_BYTES;
        ensure!(
            codes.len() == expected_bytes,
            "list has {} code bytes, expected {expected_bytes}",
            codes.len()
        );
        let Some(partition) = self.partitions.last_mut() else {
            return Err(InvariantViolation("list frame has no preceding partition frame".into()));
        };
        let (is_clustered, has_centroid) = (partition.is_clustered, centroid.is_some());
        ensure!(
            is_clustered == has_centroid,
            "has_centroid is {has_centroid} for a list, but is_clustered is {is_clustered}"
        );
        let max_list_count = if is_clustered { ListPosition::MAX_LISTS / 2 } else { 1 };
        ensure!(
            partition.get_lists().len() < max_list_count,
            "partition has more than {max_list_count} lists"
        );
        let encoded_rows = rows.into_iter().zip(codes.as_chunks().0.iter().copied());
        partition.add_list(&mut self.index.rows, centroid, encoded_rows);
        Ok(())
    }

    /// Stores 1 to `max_count` vectors for the next space to be added.
    fn load_rows(
        &mut self,
        members: &SerializedRows,
        max_count: usize,
    ) -> Result<(SpaceId, Vec<RowId>), CorruptionError> {
        let (id, dimension) = (self.index.find_free_space_id(), self.index.dimension());
        let (slots, remainder) = members.slots.as_chunks();
        ensure!(
            remainder.is_empty(),
            "list has {} slot bytes, expected a multiple of 4",
            members.slots.len()
        );
        ensure!(
            (1..=max_count).contains(&slots.len()),
            "list has {} slots, expected 1 to {max_count}",
            slots.len()
        );
        let (value_count, expected_count) = (members.values.len(), slots.len() * dimension);
        ensure!(
            value_count == expected_count,
            "list has {value_count} vector bytes, expected {expected_count}"
        );
        let mut rows = Vec::with_capacity(slots.len());
        for (slot, values) in slots.iter().zip(members.values.chunks_exact(dimension)) {
            let slot = Slot(u32::from_le_bytes(*slot));
            ensure!(
                slot.index() < self.slot_count,
                "vector has {slot:?}, but slot_count is {}",
                self.slot_count
            );
            ensure!(self.index.get_row(slot).is_none(), "{slot:?} has two vectors");
            ensure!(Vector::is_quantized(values), "vector of {slot:?} is not quantized");
            rows.push(self.index.push_row(slot, id, values));
        }
        Ok((id, rows))
    }

    /// Adds the IVF space that is being loaded, if any, to the index.
    fn finish_ivf(&mut self) -> Result<(), CorruptionError> {
        ensure!(
            self.partitions.iter().all(|partition| !partition.get_lists().is_empty()),
            "partition has 0 lists, expected at least 1"
        );
        if let [current, previous] = &self.partitions[..]
            && !current.is_clustered
        {
            // During the migration, there can be one insert for every two migrated rows.
            let [current_len, previous_len] = [current, previous]
                .map(|partition| partition.get_lists().iter().map(InvertedList::len).sum::<usize>());
            let final_len = current_len + previous_len * 3 / 2;
            ensure!(
                final_len <= MAX_UNCLUSTERED_LEN,
                "unclustered list would grow to {final_len} rows, expected at most {MAX_UNCLUSTERED_LEN}"
            );
        }
        let mut partitions = self.partitions.drain(..);
        if let Some(current) = partitions.next() {
            let id = self.index.find_free_space_id();
            self.index.add_space(id, SearchSpace::Ivf(Box::new(IvfIndex::new(current, partitions.next()))));
        }
        Ok(())
    }
}
