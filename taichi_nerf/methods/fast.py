"""The `fast` method: a hash grid and two tiny networks, sampled through an occupancy grid."""

from dataclasses import dataclass, replace

from taichi_nerf.methods.settings import Settings


@dataclass(frozen=True)
class FastSettings(Settings):
    """The defaults of `Settings` are this method's."""

    def of_coarse_field(self) -> Settings:
        """The proposal field of hierarchical sampling: a blurred, cheap sketch of the scene."""
        return replace(
            self,
            levels=4,
            features=4,
            table_bits=min(self.table_bits or 16, 16),
            finest=max((self.finest or 0) // 4, self.coarsest),
            density_width=16,
            colour_width=16,
            colour_layers=1,
        )
