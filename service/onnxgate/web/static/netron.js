// Netron fetches a weight's data when someone opens it. An outline has none to fetch.
import { Host } from "../netron/browser.js";

Host.prototype.fetch = () => Promise.reject(new Error("Large weights are left out."));
