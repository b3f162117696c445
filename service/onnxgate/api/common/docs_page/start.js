// With a validator URL, Swagger UI would send the description's address to another host.
SwaggerUIBundle({ url: "openapi.json", dom_id: "#api", validatorUrl: null, deepLinking: true });
