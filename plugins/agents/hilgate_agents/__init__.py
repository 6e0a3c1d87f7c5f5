"""Setting coding agents up to use hilgate, and keeping the installation current."""

from hilgate_agents import registering, upgrading

OPERATIONS = [
    registering.agent_install,
    registering.agent_protect_config,
    registering.setup,
    registering.skill,
    registering.mcp_config,
    registering.uninstall,
    upgrading.upgrade,
    upgrading.server_upgrade,
]
