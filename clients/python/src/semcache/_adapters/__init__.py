"""The implementation of `semcache.openai` and `semcache.langchain`."""
