"""A Salesforce org: signing in, and its invocable actions over REST."""
