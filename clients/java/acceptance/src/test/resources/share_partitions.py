"""Usage: share_partitions.py CLUSTER_URL QUESTION TENANT..."""

import sys

from semcache import Cache

url, question, *tenants = sys.argv[1:]
cache = Cache("support", url, cluster=True, partition_by="tenant", timeout=60)
for tenant in tenants:
    assert cache.get(question, scope={"tenant": tenant}).text == f"Java for {tenant}"
    assert cache.config(partition=tenant)["max-entries"] == "7"
assert cache.invalidate(tags="java") == len(tenants)

for tenant in *tenants, "python":
    cache.put(question, f"Python for {tenant}", scope={"tenant": tenant}, tags="python")
assert cache.config(partition="python")["max-entries"] == "7"
cache.config(max_entries=8)
cache.close()
print("finished", flush=True)
