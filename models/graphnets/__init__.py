"""Graph networks. This file imports nothing, so that only those who use one of them load torch."""

import warnings

# Importing torch_geometric calls it, for a layer that is not used here.
warnings.filterwarnings("ignore", "`torch.jit.script`")
