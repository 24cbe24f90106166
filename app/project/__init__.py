"""A Salesforce project: the folder that holds `sfdx-project.json`, and the agents and specs in it."""
