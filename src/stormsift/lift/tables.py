from stormsift.stores.tables import Tables

TABLES = Tables(())
