export { shardCollections } from "../store/sharding.js";
