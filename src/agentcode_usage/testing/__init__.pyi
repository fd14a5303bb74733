from .contract import ContractError as ContractError
from .domain_checks import check_domains as check_domains
from .isolation import ManualClock as ManualClock, isolated_host as isolated_host, mcp_client as mcp_client
from .quota_checks import check_quota as check_quota
from .store_checks import check_sink as check_sink, check_store as check_store
from .usage_checks import check_appends as check_appends, check_usage as check_usage
