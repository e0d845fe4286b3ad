//! Gives the server each command's arity, key and arguments, for routing, ACLs and COMMAND DOCS.

use std::ffi::{CStr, CString, c_char, c_int};
use std::ptr::{null, null_mut};

use redis_module::raw::{self, RedisModuleCommandArg, RedisModuleCommandArgType};

use super::api::{OK, api, to_c_line};
use super::context::RedisContext;
use crate::server::syntax::{CommandOption, CommandSyntax, Operand, OptionGroup, ValueType};

static COMMAND_INFO_VERSION: raw::RedisModuleCommandInfoVersion = raw::RedisModuleCommandInfoVersion {
    version: 1,
    sizeof_historyentry: size_of::<raw::RedisModuleCommandHistoryEntry>(),
    sizeof_keyspec: size_of::<raw::RedisModuleCommandKeySpec>(),
    sizeof_arg: size_of::<RedisModuleCommandArg>(),
};

const OPTIONAL: c_int = raw::REDISMODULE_CMD_ARG_OPTIONAL as c_int;
const MULTIPLE: c_int = raw::REDISMODULE_CMD_ARG_MULTIPLE as c_int;
const MULTIPLE_TOKEN: c_int = raw::REDISMODULE_CMD_ARG_MULTIPLE_TOKEN as c_int;

/// What a command does to its key. It determines the command flags, key flags and ACL categories.
#[derive(Clone, Copy)]
pub enum CommandAccess {
    Read,
    /// A read that lists other clients' questions or answers. Its ACL categories include `@admin` and
    /// `@dangerous`.
    AdminRead,
    Write,
    /// A write that may block its client.
    BlockingWrite,
    /// As `AdminRead`, for a command that also writes.
    AdminWrite,
    /// A write that the server rejects when it is out of memory.
    WriteDenyOom,
    /// A read or a write, depending on the arguments. Replicas accept the command, so it must reject
    /// writes itself.
    ReadOrWrite,
}

impl CommandAccess {
    pub fn is_read_only(self) -> bool {
        matches!(self, Self::Read | Self::AdminRead)
    }

    pub(super) fn get_command_flags(self) -> &'static CStr {
        match self {
            Self::Read | Self::AdminRead => c"readonly",
            Self::Write | Self::AdminWrite => c"write",
            Self::BlockingWrite => c"write blocking",
            Self::WriteDenyOom => c"write deny-oom",
            Self::ReadOrWrite => c"may-replicate",
        }
    }

    fn get_key_flags(self) -> u32 {
        if self.is_read_only() {
            raw::REDISMODULE_CMD_KEY_RO | raw::REDISMODULE_CMD_KEY_ACCESS
        } else {
            raw::REDISMODULE_CMD_KEY_RW | raw::REDISMODULE_CMD_KEY_ACCESS | raw::REDISMODULE_CMD_KEY_UPDATE
        }
    }

    fn get_acl_categories(self) -> &'static CStr {
        match self {
            Self::Read => c"read",
            Self::AdminRead => c"read admin dangerous",
            Self::BlockingWrite => c"write blocking",
            Self::AdminWrite => c"write admin dangerous",
            Self::Write | Self::WriteDenyOom | Self::ReadOrWrite => c"write",
        }
    }
}

/// What COMMAND INFO and COMMAND DOCS report about a command.
pub(super) struct CommandInfo {
    pub name: &'static CStr,
    pub summary: &'static str,
    pub complexity: &'static str,
    pub access: CommandAccess,
    pub syntax: CommandSyntax,
}

/// Describes a command that has just been created. Returns whether the server accepted the description.
pub(super) fn set_command_info(context: RedisContext, command: &CommandInfo) -> bool {
    // SAFETY: all zeros is a valid key spec, and is the terminator of the list.
    let mut key_specs: [raw::RedisModuleCommandKeySpec; 2] = unsafe { std::mem::zeroed() };
    key_specs[0].flags = command.access.get_key_flags().into();
    key_specs[0].begin_search_type = raw::RedisModuleKeySpecBeginSearchType_REDISMODULE_KSPEC_BS_INDEX;
    key_specs[0].bs.index.pos = 1;
    key_specs[0].find_keys_type = raw::RedisModuleKeySpecFindKeysType_REDISMODULE_KSPEC_FK_RANGE;
    key_specs[0].fk.range.keystep = 1;
    let mut arena = CommandInfoArena::default();
    let raw_info = raw::RedisModuleCommandInfo {
        version: &COMMAND_INFO_VERSION,
        summary: arena.store_string(command.summary),
        complexity: arena.store_string(command.complexity),
        since: c"0.1.0".as_ptr(),
        history: null_mut(),
        tips: null(),
        arity: command.syntax.compute_arity(),
        key_specs: key_specs.as_mut_ptr(),
        args: arena.describe_syntax(&command.syntax),
    };
    // SAFETY: the command exists, and the server copies everything that `raw_info` points to.
    unsafe {
        let handle = api!(RedisModule_GetCommand)(context.as_ptr(), command.name.as_ptr());
        // Redis 7.0 has no ACL categories for module commands.
        let set_categories = raw::RedisModule_SetCommandACLCategories;
        let categories = command.access.get_acl_categories();
        api!(RedisModule_SetCommandInfo)(handle, &raw_info) == OK
            && set_categories.is_none_or(|set_categories| set_categories(handle, categories.as_ptr()) == OK)
    }
}

/// Builds the C descriptions of arguments, and owns the strings and arrays that they point to.
#[derive(Default)]
struct CommandInfoArena {
    strings: Vec<CString>,
    argument_lists: Vec<Vec<RedisModuleCommandArg>>,
}

impl CommandInfoArena {
    fn describe_syntax(&mut self, syntax: &CommandSyntax) -> *mut RedisModuleCommandArg {
        let mut key = self.create_argument("key", raw::RedisModuleCommandArgType_REDISMODULE_ARG_TYPE_KEY);
        key.key_spec_index = 0;
        let mut arguments = vec![key];
        for positional in syntax.positionals {
            arguments.extend(positional.required.iter().map(|operand| self.describe_operand(operand)));
            if !positional.repeated.is_empty() {
                let block = arguments.push_mut(self.describe_operands("items", positional.repeated));
                block.flags = if positional.min_repeat_count == 0 { MULTIPLE | OPTIONAL } else { MULTIPLE };
            }
        }
        for group in syntax.option_sets.iter().copied().flatten() {
            arguments.push_mut(self.describe_option_group(group)).flags |= OPTIONAL;
        }
        self.store_arguments(arguments)
    }

    fn describe_option_group(&mut self, group: OptionGroup) -> RedisModuleCommandArg {
        if let [option] = group {
            return self.describe_option(option);
        }
        let name = group.iter().map(|option| option.keyword).collect::<Vec<_>>().join("-");
        let options = group.iter().map(|option| self.describe_option(option)).collect();
        RedisModuleCommandArg {
            subargs: self.store_arguments(options),
            ..self.create_argument(&name, raw::RedisModuleCommandArgType_REDISMODULE_ARG_TYPE_ONEOF)
        }
    }

    fn describe_option(&mut self, option: &CommandOption) -> RedisModuleCommandArg {
        RedisModuleCommandArg {
            token: self.store_string(option.keyword),
            flags: if option.is_repeatable { MULTIPLE | MULTIPLE_TOKEN } else { 0 },
            ..self.describe_operands(option.keyword, option.operands)
        }
    }

    /// Describes `operands` as one argument, which is called `name` unless there is exactly one operand.
    fn describe_operands(&mut self, name: &str, operands: &[Operand]) -> RedisModuleCommandArg {
        match operands {
            [] => self.create_argument(name, raw::RedisModuleCommandArgType_REDISMODULE_ARG_TYPE_PURE_TOKEN),
            [operand] => self.describe_operand(operand),
            _ => {
                let arguments = operands.iter().map(|operand| self.describe_operand(operand)).collect();
                RedisModuleCommandArg {
                    subargs: self.store_arguments(arguments),
                    ..self.create_argument(name, raw::RedisModuleCommandArgType_REDISMODULE_ARG_TYPE_BLOCK)
                }
            }
        }
    }

    fn describe_operand(&mut self, operand: &Operand) -> RedisModuleCommandArg {
        let (argument_type, flags) = match operand.value_type {
            ValueType::String => (raw::RedisModuleCommandArgType_REDISMODULE_ARG_TYPE_STRING, 0),
            ValueType::Integer => (raw::RedisModuleCommandArgType_REDISMODULE_ARG_TYPE_INTEGER, 0),
            ValueType::Double => (raw::RedisModuleCommandArgType_REDISMODULE_ARG_TYPE_DOUBLE, 0),
            ValueType::DoubleList => (raw::RedisModuleCommandArgType_REDISMODULE_ARG_TYPE_DOUBLE, MULTIPLE),
        };
        RedisModuleCommandArg { flags, ..self.create_argument(operand.name, argument_type) }
    }

    fn create_argument(
        &mut self,
        name: &str,
        argument_type: RedisModuleCommandArgType,
    ) -> RedisModuleCommandArg {
        RedisModuleCommandArg {
            name: self.store_string(&name.to_lowercase()),
            type_: argument_type,
            key_spec_index: -1,
            token: null(),
            summary: null(),
            since: null(),
            flags: 0,
            deprecated_since: null(),
            subargs: null_mut(),
            display_text: null(),
        }
    }

    fn store_string(&mut self, text: &str) -> *const c_char {
        self.strings.push_mut(to_c_line(text)).as_ptr()
    }

    /// Stores `arguments` as a C array, which an item with a null name terminates.
    fn store_arguments(&mut self, mut arguments: Vec<RedisModuleCommandArg>) -> *mut RedisModuleCommandArg {
        arguments.push(RedisModuleCommandArg { name: null(), ..self.create_argument("", 0) });
        self.argument_lists.push_mut(arguments).as_mut_ptr()
    }
}
