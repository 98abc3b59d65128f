"""The journal: signed hash chains of what the appliance detected, displayed and sounded."""
