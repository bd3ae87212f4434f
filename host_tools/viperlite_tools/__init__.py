"""Host tools of viperlite."""
