//! The entry point that loads the module and registers all other entry points.

use std::ffi::c_int;

use redis_module::raw::{self, RedisModuleCtx, RedisModuleString};

use super::blocking::BLOCKING_CALLBACKS;
use super::commands::register_commands;
use super::config::register_settings;
use super::data_type::register_data_type;
use super::hooks::{TIMER_CALLBACK, register_hooks};
use crate::server::ffi::RedisContext;
use crate::server::ffi::api::{ERR, OK, api, catch_panic, log_warning};
use crate::server::ffi::context::{MUST_OBEY_CLIENT, MustObeyClientFunction};
use crate::server::ffi::detached::create_detached_context;
use crate::server::state::{initialize_state, with_state};

/// 0.2.0, as MODULE LIST shows it.
const MODULE_VERSION: c_int = 200;

/// Valkey's module option that declares support for atomic slot migration.
const HANDLE_ATOMIC_SLOT_MIGRATION: u32 = 1 << 5;

/// # Safety
/// Only the server may call it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn RedisModule_OnLoad(
    context: *mut RedisModuleCtx,
    _: *mut *mut RedisModuleString,
    argument_count: c_int,
) -> c_int {
    let api_version = raw::REDISMODULE_APIVER_1 as c_int;
    // SAFETY: the context is valid. Nothing may allocate before this call, which switches the allocator.
    if unsafe { raw::Export_RedisModule_Init(context, c"semcache".as_ptr(), MODULE_VERSION, api_version) }
        != OK
    {
        return ERR;
    }
    std::panic::set_hook(Box::new(|panic| log_warning(&format!("internal error: {panic}"))));
    // SAFETY: the context is valid for this call, and modules load with the lock held.
    let context = unsafe { RedisContext::from_raw(context) };
    match catch_panic(|| load_module(context, argument_count)) {
        Some(Ok(())) => OK,
        Some(Err(message)) => {
            log_warning(message);
            ERR
        }
        None => ERR,
    }
}

/// Returns the message to log if a step fails.
fn load_module(context: RedisContext, argument_count: c_int) -> Result<(), &'static str> {
    // SAFETY: the API pointers are not written after `Export_RedisModule_Init`.
    let load_configs = unsafe { raw::RedisModule_LoadConfigs };
    load_configs.ok_or("the server must be Redis 7.0 or later, or Valkey")?;
    (argument_count == 0)
        .ok_or("the module takes no arguments: write each setting as semcache.<name> <value>")?;

    let lock = context.get_lock();
    set_module_options(context);
    initialize_state(lock, TIMER_CALLBACK, BLOCKING_CALLBACKS);
    register_settings(context).ok_or("a semcache.* setting is not valid")?;
    register_data_type(context).ok_or("the data type could not be registered")?;
    register_commands(context).ok_or("the commands could not be registered")?;
    register_hooks(context).ok_or("the server's events could not be subscribed to")?;
    crate::text::build_tables();

    // These come last, because a timer would outlive a failed load.
    create_detached_context(context);
    with_state(lock, |state| state.scheduler.start_timer(lock));
    Ok(())
}

fn set_module_options(context: RedisContext) {
    let mut options = raw::REDISMODULE_OPTIONS_HANDLE_IO_ERRORS
        | raw::REDISMODULE_OPTIONS_HANDLE_REPL_ASYNC_LOAD
        | raw::REDISMODULE_OPTION_NO_IMPLICIT_SIGNAL_MODIFIED;
    let mut must_obey_client: Option<MustObeyClientFunction> = None;
    // SAFETY: the server writes a pointer to the named function if it has one, which only Valkey does.
    unsafe {
        api!(RedisModule_GetApi)(c"ValkeyModule_MustObeyClient".as_ptr(), (&raw mut must_obey_client).cast())
    };
    if let Some(function) = must_obey_client {
        MUST_OBEY_CLIENT.get_or_init(|| function);
        options |= HANDLE_ATOMIC_SLOT_MIGRATION;
    }
    // SAFETY: the context is valid.
    unsafe { api!(RedisModule_SetModuleOptions)(context.as_ptr(), options as c_int) };
}
