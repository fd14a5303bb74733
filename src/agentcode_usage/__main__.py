from agentcode_usage.cli import main

main()
