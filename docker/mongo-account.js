// Run by the MongoDB image at its first start.
db.getSiblingDB("admin").createUser({ user: "stormsift", pwd: process.env.MONGO_PASSWORD, roles: ["readWriteAnyDatabase"] });
