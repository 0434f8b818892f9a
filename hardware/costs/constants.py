"""The model's numbers: those that Tenstorrent publishes, and those fitted to measurements."""

from dataclasses import dataclass

TILE_PRODUCT_CYCLES = 16  # 32 x 32 x 32, for each fidelity pass
TILE_PRODUCT_FLOPS = 2 * 32**3
FIDELITY_PASSES = {"LoFi": 1, "HiFi2": 2, "HiFi3": 3, "HiFi4": 4}
VECTOR_ROWS_PER_TILE = 32  # the vector unit has 32 lanes
UNPACK_BYTES_PER_CYCLE = 80
PACK_BYTES_PER_CYCLE = 64
FACE_ROWS_PER_TILE = 64
INTERLEAVED_DRAM_EFFICIENCY = 0.625  # 180 of 288 GB/s on Wormhole, read plus written
SHARDED_DRAM_EFFICIENCY = 0.87  # with one reader beside each bank
RING_SUM_EFFICIENCY = 0.66  # of the line rate, in a reduce-scatter round a ring of 8 Wormhole chips
RING_START_NS = 7_000  # what an all-gather round that ring takes beyond a line's latency and its own bytes
PROGRAM_GAP_NS = 650  # between two programs when the queue is full, as under trace
HOST_CALL_NS = 7_400  # the host's time to enqueue one program without trace
PCIE_LATENCY_NS = 1_500


@dataclass(frozen=True)
class Links:
    noc_bytes_per_cycle: float  # what one core sends or takes
    noc_latency_cycles: float  # of a read from a core in another row and column
    to_device_gb_per_s: float
    from_device_gb_per_s: float
    bounces_dram_rows: bool  # rows read from DRAM into a shard pass through an aligned buffer, one at a time


# Blackhole's PCIe rates are not published: they are taken as twice Wormhole's, a generation on.
LINKS = {"Wormhole_b0": Links(28.1, 270, 24, 11, False), "Blackhole": Links(57.7, 329, 48, 22, True)}


@dataclass(frozen=True)
class Constants:
    """Shared by both architectures. The defaults are what `benchmarks/fit_costs.py` prints."""

    launch_cycles: float = 437  # any program
    compute_start_cycles: float = 788  # one that uses the matrix or vector unit
    issue_cycles: float = 48.8  # one NoC request
    round_trip_factor: float = 1.24  # a request that is waited for, over the NoC's bare latency
    dram_latency_cycles: float = 157  # more for a read from DRAM
    dram_write_efficiency: float = 0.437  # of the peak, for interleaved writes alone
    noc_read_links: float = 0.945  # links' worth of all-to-all traffic, over the square root of the cores
    noc_write_links: float = 0.611
    paced_noc_gain: float = 3.94  # how much more gets through when cores wait for pages, or send only to neighbours
    tile_pass_cycles: float = 62.3  # unpack a tile, add, multiply or reduce it on the matrix unit, and pack it
    vector_tile_cycles: float = 183  # bring a tile to the vector unit and back
    vector_instruction_cycles: float = 1.07
    broadcast_cycles: float = 1380  # spread a row or column over a tile
    untilize_row_cycles: float = 417  # for each row of tiles
    reduce_row_cycles: float = 1810  # finish one statistic of a row of tiles
    slice_row_cycles: float = 150  # address and move one row of a slice
    reshape_tile_cycles: float = 1430  # fetch the list of a tile's pieces, and send the tile off
    reshape_run_cycles: float = 85.1  # move one piece, of half a tile's row at most
    padding_mask_cycles: float = 5240  # build the masks with which tile padding is filled
    fill_word_cycles: float = 5.13  # a data-movement core writes four bytes of padding
    scalar_cycles: float = 28.7  # a data-movement core compares or moves one value
    argmax_merge_cycles: float = 43.3  # for each core's best value of a row
    sort_pair_cycles: float = 35100  # sort the rows of two tiles
    merge_pair_cycles: float = 5880  # one step of a bitonic merge, on two tiles
    statistic_cycles: float = 3770  # the cores that hold parts of a row agree on one statistic
    attention_start_cycles: float = 4680  # the constant tiles and masks of an attention kernel
    attention_dram_gain: float = 1.09  # keys and values stream faster than other interleaved tensors
    unpack_stall: float = 0.729  # the share of a matmul's unpacking that its arithmetic does not hide
    handshake_cycles: float = 6.77  # for each core that a block is multicast to
    output_block_cycles: float = 1800  # start and drain one block of a matmul's result
    window_read_cycles: float = 17.3  # one local read of a sliding window
    link_start_cycles: float = 3990  # open and close a collective's connections
    link_hop_ns: float = 1450
    link_sum_ns: float = 2390  # more for each hop at which a chip adds its part
    link_efficiency: float = 0.835  # of the line rate
    wormhole_pair_efficiency: float = 0.545  # in its place, in a group of two chips
    blackhole_pair_efficiency: float = 0.729
    host_timer_ns: float = 3030  # what a time taken on the host adds; no part of a program's estimate


FITTED = Constants()
