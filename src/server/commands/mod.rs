//! The commands. Each has an arguments struct and an implementation of `Command`.
//!
//! To add one, declare both beside related commands and list it in `visit_commands`.

mod check;
mod command;
mod config;
mod explain;
mod feedback;
mod fetch;
mod get;
mod inspect;
mod internal;
mod invalidate;
mod options;
mod put;
mod query;
mod retention;
#[cfg(test)]
mod tests;

pub use self::command::{Command, run_command};
pub use self::config::ConfigArguments;
pub use self::fetch::FetchArguments;
pub use self::put::PutArguments;
pub use self::retention::EvictColdArguments;
use super::syntax::CommandArguments;

/// A callback that is generic over the command type.
pub trait CommandVisitor {
    fn visit<C: Command>(&mut self);
}

/// Calls `visitor` once for each command.
pub fn visit_commands(visitor: &mut impl CommandVisitor) {
    visitor.visit::<get::GetCommand>();
    visitor.visit::<put::PutCommand>();
    visitor.visit::<fetch::FetchCommand>();
    visitor.visit::<fetch::RenewCommand>();
    visitor.visit::<fetch::ReleaseCommand>();
    visitor.visit::<check::CheckCommand>();
    visitor.visit::<invalidate::InvalidateCommand>();
    visitor.visit::<retention::EvictColdCommand>();
    visitor.visit::<retention::TouchCommand>();
    visitor.visit::<retention::PinCommand>();
    visitor.visit::<retention::UnpinCommand>();
    visitor.visit::<inspect::ScanCommand>();
    visitor.visit::<inspect::TopCommand>();
    visitor.visit::<inspect::InfoCommand>();
    visitor.visit::<explain::ExplainCommand>();
    visitor.visit::<feedback::AuditCommand>();
    visitor.visit::<feedback::PairsCommand>();
    visitor.visit::<feedback::FeedbackCommand>();
    visitor.visit::<config::ConfigCommand>();
    visitor.visit::<internal::ApplyCommand>();
    #[cfg(debug_assertions)]
    visitor.visit::<internal::DebugCommand>();
}

/// Runs every command's parser on the `arguments` that follow the key, and returns how many accept them.
pub fn count_accepting_commands(arguments: &[&[u8]]) -> usize {
    struct AcceptanceCounter<'a> {
        arguments: &'a [&'a [u8]],
        count: usize,
    }

    impl CommandVisitor for AcceptanceCounter<'_> {
        fn visit<C: Command>(&mut self) {
            self.count += usize::from(C::Arguments::parse(self.arguments).is_ok());
        }
    }

    let mut counter = AcceptanceCounter { arguments, count: 0 };
    visit_commands(&mut counter);
    counter.count
}
