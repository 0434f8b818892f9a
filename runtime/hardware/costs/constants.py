"""The model's numbers: those that Tenstorrent publishes, and those fitted to measurements."""

from dataclasses import dataclass

from ttc.runtime.hardware.targets import DST_TILES as DST_TILES

TILE_PRODUCT_CYCLES = 16  # 32 x 32 x 32, for each fidelity pass
TILE_PRODUCT_FLOPS = 2 * 32**3
FIDELITY_PASSES = {"LoFi": 1, "HiFi2": 2, "HiFi3": 3, "HiFi4": 4}
VECTOR_ROWS_PER_TILE = 32  # the vector unit has 32 lanes
UNPACK_BYTES_PER_CYCLE = 80
PACK_BYTES_PER_CYCLE = 64
FACE_ROWS_PER_TILE = 64
INTERLEAVED_DRAM_EFFICIENCY = 0.625  # 180 of 288 GB/s on Wormhole, read plus written
SHARDED_DRAM_EFFICIENCY = 0.87  # with one reader beside each bank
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

    launch_cycles: float = 426  # any program
    compute_start_cycles: float = 785  # one that uses the matrix or vector unit
    issue_cycles: float = 49.4  # one NoC request
    round_trip_factor: float = 1.3  # a request that is waited for, over the NoC's bare latency
    dram_latency_cycles: float = 140  # more for a read from DRAM
    dram_write_efficiency: float = 0.436  # of the peak, for interleaved writes alone
    noc_read_links: float = 0.942  # links' worth of all-to-all traffic, over the square root of the cores
    noc_write_links: float = 0.611
    paced_noc_gain: float = 3.94  # how much more gets through when cores wait for pages, or send only to neighbours
    tile_pass_cycles: float = 62.5  # unpack a tile, add, multiply or reduce it on the matrix unit, and pack it
    vector_tile_cycles: float = 183  # bring a tile to the vector unit and back
    vector_instruction_cycles: float = 1.07
    broadcast_cycles: float = 1370  # spread a row or column over a tile
    untilize_row_cycles: float = 417  # for each row of tiles
    reduce_row_cycles: float = 1810  # finish one statistic of a row of tiles
    slice_row_cycles: float = 150  # address and move one row of a slice
    reshape_tile_cycles: float = 5830  # piece a tile together from others
    unpack_stall: float = 0.728  # the share of a matmul's unpacking that its arithmetic does not hide
    handshake_cycles: float = 6.88  # for each core that a block is multicast to
    output_block_cycles: float = 1790  # start and drain one block of a matmul's result
    window_read_cycles: float = 17.3  # one local read of a sliding window
    host_timer_ns: float = 2990  # what a time taken on the host adds; no part of a program's estimate


FITTED = Constants()
