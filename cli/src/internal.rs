//! The command's way to the engine, for what the public interface does not offer.

/// Reaches beneath the public interface.
pub(crate) trait Internal {
    /// The engine's handle on the team.
    fn engine_team(&self) -> &allhands_engine::team::Team;
}

impl Internal for allhands::Team {
    fn engine_team(&self) -> &allhands_engine::team::Team {
        // SAFETY: the command keeps its job on one thread, and releases nothing through the engine's handle.
        unsafe { self.internal() }
    }
}
