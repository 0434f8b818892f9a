"""`ttc zoo`: whole models, each compiled and run in a process of its own, and compared with the CPU."""
