"""What generated sessions are about."""

_TITLES = {
    "storefront": (
        "Fix rounding in the cart total",
        "Add saved addresses to checkout",
        "Find why product search is slow",
        "Make the size picker work by keyboard",
        "Move product images to the CDN",
        "Track down the flaky checkout test",
        "Show delivery dates on the product page",
        "Translate the order emails",
        "Upgrade the router and fix what breaks",
        "Cut the bundle size of the home page",
    ),
    "billing-api": (
        "Retry failed webhooks with back-off",
        "Prorate plan changes in mid-month",
        "Make refunds idempotent",
        "Add VAT numbers to invoices",
        "Split the invoices table by year",
        "Review the rate limiter",
        "Explain the deadlock in the payout job",
        "Page through the payments endpoint",
    ),
    "data-pipeline": (
        "Backfill last quarter's events",
        "Drop duplicate orders in the nightly load",
        "Port the revenue report to SQL",
        "Alert when a source goes stale",
        "Halve the memory of the export job",
        "Handle late events across midnight",
    ),
    "mobile-app": (
        "Keep the basket when offline",
        "Fix the crash on rotating the camera",
        "Add dark mode to the settings screen",
        "Open order links inside the app",
        "Shorten the cold start",
    ),
    "infra": (
        "Cache dependencies in CI",
        "Rehearse restoring the database",
        "Roll out deploys one zone at a time",
        "Renew certificates automatically",
    ),
    "docs": ("Rewrite the getting started guide", "Draft the release notes", "Check every example in the API guide"),
}

TOPICS = tuple((f"/home/dev/{project}", title) for project, titles in _TITLES.items() for title in titles)
"""Pairs of a project's folder and a title."""
